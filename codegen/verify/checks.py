"""Proof that generated C does what its source does: on this computer, the target and the board."""

import numpy as np
from numpy.typing import NDArray

from rl2mcu.codegen.emit.render import with_bench
from rl2mcu.codegen.fixed.program import FixedProgram
from rl2mcu.codegen.ir.graph import Array
from rl2mcu.codegen.ir.ranges import Signals
from rl2mcu.codegen.kernels.cpus import find_cpu
from rl2mcu.codegen.kernels.measure import can_run, measure
from rl2mcu.codegen.verify.compiled import CompiledController
from rl2mcu.codegen.verify.search import reference_outputs
from rl2mcu.codegen.verify.stimulus import Stimulus, has_memory, play, to_fixed, to_real
from rl2mcu.errors import CheckError
from rl2mcu.rig import Floats

# Emulation is slow, so the more source there is, the fewer ticks it gets.
_EMULATED_TICKS, _EMULATED_SOURCE_BYTES = 12, 6_000_000
_OUR_FAULT = "This is a fault in rl2mcu: please report it, with the policy."


def on_host(
    twin: CompiledController, blob: bytes, program: FixedProgram | None, stimulus: Stimulus
) -> Array:
    """The compiled C's largest error in each output. Fixed point must also equal its reference."""
    outputs = outputs_of(twin, stimulus)
    if program:
        is_exact = np.array_equal(outputs, reference_outputs(program, twin.signals, stimulus))
        if not is_exact or not twin.holds(blob):
            raise CheckError(f"the C differs from its integer reference. {_OUR_FAULT}")
    return stimulus.errors(outputs)


def outputs_of(twin: CompiledController, stimulus: Stimulus) -> Floats:
    twin.reset(stimulus.inputs.shape[1])
    if stimulus.applied is None:
        return twin.step(stimulus.inputs)
    signals = twin.signals
    inputs = to_fixed(stimulus.inputs, signals.inputs, signals.carried)
    return to_real(twin.step_fixed(inputs, stimulus.applied), signals.outputs)


def require_within(
    errors: Array, allowed: Array, signals: Signals, arithmetic: str, remedy: str
) -> None:
    worst = int(np.argmax(errors / allowed))
    if errors[worst] > allowed[worst]:
        raise CheckError(
            f"the C ({arithmetic}) is off by {errors[worst]:.3g} in "
            f"{signals.outputs[worst].name}, and {allowed[worst]:.3g} is allowed: {remedy}"
        )


def require_addressable(blob: bytes, cpu: str) -> None:
    if not (core := find_cpu(cpu)).holds(len(blob)):
        raise CheckError(
            f"the weights take {len(blob):,} bytes, and {cpu} code holds at most "
            f"{core.largest_object:,} in one piece: use a smaller network, or an Arm board"
        )


def on_target(
    twin: CompiledController, cpu: str, stimulus: Stimulus, allowed: Array | None, said: str
) -> str:
    """Run the target's own machine code beside the twin, exactly unless something is `allowed`.

    Gives a sentence on all that was checked, of which `said` is the twin's part.
    """
    if not find_cpu(cpu).kernel:  # the twin is the very code
        return said
    if not can_run(cpu):
        return f"its portable twin was {said}; the {cpu} code was not run, for want of its tools"
    ticks = min(_EMULATED_TICKS, 1 + _EMULATED_SOURCE_BYTES // sum(map(len, twin.files.values())))
    inputs = stimulus.inputs.reshape(-1, stimulus.inputs.shape[-1])[:ticks]
    expected = play(twin, inputs[:, None])[:, 0]
    outputs = measure(with_bench(twin.files, twin.name), cpu, inputs, expected.shape[1]).outputs
    if not (np.abs(outputs - expected) <= (0 if allowed is None else allowed)).all():
        raise CheckError(f"the {cpu} code differs from its portable twin. {_OUR_FAULT}")
    agreement = "bit for bit" if allowed is None else "within the tolerance"
    return f"{said}; the {cpu} code agrees {agreement} in an emulator"


def known_vectors(
    stimulus: Stimulus, signals: Signals, program: FixedProgram | None, allowed: Array
) -> NDArray[np.int32]:
    """For the self-test, tick by tick: inputs, then outputs, or for float C the bounds of each.

    Their outputs are unusual but not saturated, since damaged weights could give either by chance.
    """
    ticks = 3 if has_memory(stimulus.actor) else 1
    expected = stimulus.expected[:ticks]
    least, usual, most = np.percentile(stimulus.expected, [0, 50, 100], axis=(0, 1))
    span = np.maximum(most - least, 1e-30)
    saturated = (np.minimum(expected - least, most - expected) < span / 50).sum(axis=(0, 2))
    unusual = np.abs((expected - usual) / span).sum(axis=(0, 2))
    order = np.lexsort((-unusual, saturated, -stimulus.decisive[:ticks].min(axis=0)))
    runs = order[: 1 if ticks > 1 else 2]
    inputs = np.concatenate(to_fixed(stimulus.inputs[:ticks, runs], signals.inputs))
    if program:
        outputs = program.run(inputs[:, None])[:, 0]
    else:
        centre = expected[:, runs].reshape(len(inputs), -1)
        low, high = (
            to_fixed((centre + side * allowed / 4).astype(np.float32), signals.outputs) + side
            for side in (-1, 1)
        )
        outputs = np.stack([low, high], axis=-1).reshape(len(inputs), -1)
    return np.hstack([inputs, outputs]).clip(-(2**31), 2**31 - 1).astype(np.int32)
