"""Every kernel gives the reference's bits, under every compiler that users have."""

import ctypes
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from unicorn import UC_HOOK_CODE, arm_const

from rl2mcu.codegen.kernels import tanh
from rl2mcu.codegen.kernels.cpus import CPUS
from rl2mcu.codegen.kernels.measure import arm, link, measure
from rl2mcu.codegen.kernels.source import OFFSET, Shape, render
from rl2mcu.codegen.toolchain.zig import compile_c
from rl2mcu.policy import Layer
from tests.codegen.kernels.chains import (
    as_floats,
    fixed,
    in_words,
    lowered,
    network,
    points,
    program,
)

STRICT = ("-Wall", "-Wextra", "-Werror", "-fno-strict-aliasing")
CHIPS = ("cortex-m0plus", "cortex-m4f", "avr")
# Between them: every count of leftover rows, odd inputs, and loops with and without a remainder.
SHAPES = (
    ((1, 1), ("linear",), 0),
    ((2, 22, 1), ("relu", "tanh"), 0),
    ((7, 17, 6, 3), ("tanh", "relu", "linear"), (3, 0, 6)),
    ((69, 3, 5), ("tanh", "tanh"), 0),
    ((2, 48, 13, 2), ("relu", "relu", "relu"), (2, 9, 4)),
    ((3, 6, 5, 2), ("relu", "relu", "linear"), (0, 0, 3), 1),
    ((9, 40, 23), ("relu", "linear"), (0, 19)),
)
WIDE_SHAPES = (
    ((98, 44), ("relu",), 0),
    ((130, 18, 3), ("relu", "linear"), 10),
    ((32, 67, 9), ("tanh", "linear"), 0),
    ((2, 51, 2), ("relu", "linear"), 5, 1),
)


def hard_inputs(chains):
    """Ordinary ones, corners, the ends of an int32, and those that drive first rows furthest."""
    width = max(len(chain.entry.low) for chain in chains)
    rows = [fixed(points(width, 6)), np.full((2, width), [[-(2**31)], [2**31 - 1]])]
    for chain in chains:
        signs = np.resize(np.sign(chain.layers[0].weight[0]), width)
        rows.append(fixed(4.0 * np.array([signs, -signs])))
    return np.vstack(rows)


def expected(chains, inputs):
    return np.hstack([chain.run(inputs[:, : len(chain.entry.low)]) for chain in chains])


def assert_exact(chains, cpu, inputs=None, *, gcc=True, flags=(), file="chain.c"):
    inputs = hard_inputs(chains) if inputs is None else inputs
    wanted = expected(chains, inputs)
    files, options = {file: program(chains)}, (*STRICT, *flags)
    result = measure(files, cpu, as_floats(inputs), wanted.shape[1], gcc=gcc, flags=options)
    np.testing.assert_array_equal(result.outputs.view("<i4"), wanted)


@cache
def sampler(cpu, shapes=SHAPES):
    return [lowered(network(widths, ends, gain=2), cpu, *more) for widths, ends, *more in shapes]


@pytest.mark.debian
@pytest.mark.parametrize("cpu", CHIPS)
@pytest.mark.parametrize(
    "flags", [("-O0",), ("-O3", "-std=c99", "-fno-omit-frame-pointer"), ("-Os", "-flto")]
)
def test_gcc_at_any_level(cpu, flags):
    assert_exact(sampler(cpu), cpu, flags=flags)


@pytest.mark.parametrize("cpu", CHIPS[:2])
@pytest.mark.parametrize("flags", [("-O0", "-fno-sanitize=all"), ("-Os",)])
def test_clang_at_any_level(cpu, flags):
    assert_exact(sampler(cpu), cpu, gcc=False, flags=flags)


@pytest.mark.debian
@pytest.mark.parametrize("cpu", CHIPS[:2])
def test_as_cpp(cpu):
    assert_exact(sampler(cpu), cpu, file="chain.cpp", flags=("-fno-exceptions",))


@pytest.mark.debian
@pytest.mark.parametrize("cpu", CHIPS)
def test_wide_layers(cpu):
    assert_exact(sampler(cpu, WIDE_SHAPES), cpu)


@pytest.mark.debian
@pytest.mark.parametrize(("cpu", "gcc"), [*((cpu, True) for cpu in CHIPS), (CHIPS[0], False)])
def test_layers_in_whole_words(cpu, gcc):
    """Among the inputs are those that drive each row's products furthest, up and down."""
    sizes = {(67, 9): 30, (1, 2): 1, (17, 15): 0, (6, 5): 3}
    layers = [in_words(network(widths, ["relu"])[0], cpu, n) for widths, n in sizes.items()]
    signs = np.sign(layers[0].weight[:, :67])
    inputs = fixed(np.vstack([points(67, 6), 4.0 * signs, -4.0 * signs]))
    wanted = np.hstack([layer.run(inputs[:, : len(layer.shift)]) for layer in layers])
    files = {"chain.c": program(layers)}
    result = measure(files, cpu, as_floats(inputs), wanted.shape[1], gcc=gcc, flags=STRICT)
    np.testing.assert_array_equal(result.outputs.view("<i4"), wanted)


@pytest.mark.parametrize("cpu", CHIPS[:2])
def test_a_layer_of_any_width_is_within_reach_of_its_branches(cpu):
    endings = ("paired_relu", 11, 0), ("tanh", 0, 14), ("word_relu", 9, 0)
    shapes = [Shape(inputs, 67, *ending) for inputs in range(64, 146, 2) for ending in endings]
    layers = [
        render("layer.c.j2", cpu=CPUS[cpu], shape=shape, tanh=tanh, OFFSET=OFFSET)
        for shape in shapes
    ]
    head = "#include <stdint.h>\n#define READ(x) (x)\nconst uint32_t tanh14_segments[2];"
    calls = "".join(f"{shape.name}(x, x, x);" for shape in shapes)
    text = "\n".join([head, *layers, f"void bench(void *x) {{ {calls} }}"])
    assert link({"layers.c": text}, cpu).flash_bytes > 100 * len(shapes)


@pytest.mark.debian
def test_layers_wider_than_an_offset_or_a_counter_reaches():
    for cpu in CHIPS:
        chain = lowered(network((600, 5), ("linear",)), cpu)
        assert_exact([chain], cpu, fixed(points(600, 2)))


@pytest.mark.parametrize("cpu", CPUS)
def test_the_portable_twin_reads_the_same_weights(cpu):
    chains = sampler(cpu) + sampler(cpu, WIDE_SHAPES)
    flags = ("-shared", "-O1", "-fsanitize-trap=undefined", "-std=c99", "-pedantic", *STRICT)
    library = ctypes.CDLL(str(compile_c({"chain.c": program(chains)}, flags, "chain.so")))
    inputs = hard_inputs(chains)
    for row, wanted in zip(inputs.astype(np.int32), expected(chains, inputs), strict=True):
        outputs = np.zeros(len(wanted), np.int32)
        library.bench(row.ctypes, outputs.ctypes)
        np.testing.assert_array_equal(outputs, wanted)


@pytest.mark.debian
@pytest.mark.parametrize("cpu", CHIPS)
@settings(max_examples=6)
@given(
    widths=st.lists(st.integers(1, 40), min_size=2, max_size=4),
    activations=st.lists(st.sampled_from(["relu", "tanh"]), min_size=3, max_size=3),
    last=st.sampled_from(["relu", "tanh", "linear"]),
    gain=st.sampled_from([1e-3, 1, 3, 10]),
    pairs=st.lists(st.integers(0, 40), min_size=3, max_size=3),
)
def test_random_networks(cpu, widths, activations, last, gain, pairs):
    layers = network(widths, [*activations[: len(widths) - 2], last], sum(widths), gain)
    if "tanh" in (*activations, last) and gain == 10:
        layers = layers[:1]
    assert_exact([lowered(layers, cpu, pairs[: len(layers)])], cpu)


@pytest.mark.debian
@pytest.mark.parametrize("cpu", CHIPS)
def test_tanh_at_every_shift_and_both_ends_of_its_table(cpu):
    weights = (2.0 ** np.arange(-3, 11) * 0.9)[:, None].astype(np.float32)
    chain = lowered([Layer(weights, np.zeros(len(weights), np.float32), "tanh")], cpu)
    assert len(set(chain.layers[0].shift)) >= 13
    edge = tanh.LIMIT / tanh.SCALE / weights[4:].ravel()
    x = np.concatenate([edge * 0.999, edge * 1.001, np.geomspace(2e-4, 4, 40)])
    assert_exact([chain], cpu, fixed(np.concatenate([x, -x])[:, None]))


@pytest.mark.debian
@pytest.mark.parametrize("cpu", CHIPS[:2])
def test_an_interrupt_may_come_after_any_instruction(cpu):
    """An exception's frame overwrites what lies below the stack pointer."""
    chains = [sampler(cpu)[at] for at in (1, 2, 5, 6)]
    core = arm.Core(arm.link({"chain.c": program(chains)}, CPUS[cpu], True, STRICT), CPUS[cpu])

    def interrupt(chip, *_):
        chip.mem_write(chip.reg_read(arm_const.UC_ARM_REG_SP) - 64, b"\x5a" * 64)

    core.chip.hook_add(UC_HOOK_CODE, interrupt)
    inputs = hard_inputs(chains)[:1]
    wanted = expected(chains, inputs)[0]
    outputs, *_ = core.call(as_floats(inputs[0]), len(wanted))
    np.testing.assert_array_equal(outputs.view("<i4"), wanted)


@pytest.mark.debian
def test_avr_interrupts_may_come_at_any_time():
    chains = sampler("avr")[:-1]  # a storm upsets the count once the timer overflows
    storm = """
    #include <avr/interrupt.h>
    static volatile uint16_t noise;
    ISR(TIMER0_COMPA_vect) { noise = noise * noise + 3; OCR0A = 70 + (noise & 31); }
    __attribute__((constructor)) static void start(void)
    { OCR0A = 90; TCCR0A = _BV(WGM01); TCCR0B = _BV(CS00); TIMSK0 = _BV(OCIE0A); }
    """
    inputs = hard_inputs(chains)
    wanted = expected(chains, inputs)
    calm, stormy = (
        measure({"chain.c": program(chains) + extra}, "avr", as_floats(inputs), wanted.shape[1])
        for extra in ("", storm)
    )
    assert stormy.cycles > 1.5 * calm.cycles
    np.testing.assert_array_equal(stormy.outputs.view("<i4"), wanted)


@pytest.mark.parametrize("cpu", CPUS)
def test_code_depends_on_shape_alone(cpu):
    one, other = (
        lowered(network((5, 9, 9, 2), ("relu", "tanh", "linear"), seed, gain), cpu).code(*"abc")
        for seed, gain in ((0, 0.1), (1, 3))
    )
    assert (one.statements, one.helpers) == (other.statements, other.helpers)
    assert one.fields["a"].shape == other.fields["a"].shape
