"""What an export promises: clean C, the same bytes, safe names, and code that outlasts weights."""

import subprocess
import zlib
from dataclasses import replace

import numpy as np
import pytest

from rl2mcu.codegen.export import export, export_again
from rl2mcu.codegen.importers import load_actor
from rl2mcu.codegen.ir import graph
from rl2mcu.codegen.recipe import Recipe
from rl2mcu.codegen.verify.stimulus import play
from rl2mcu.errors import CheckError, InputError
from tests.codegen.policies import (
    actor_of,
    filtered_policy,
    mlp,
    network_policy,
    rig_of,
    write_files,
)

STRICT = ["-Wall", "-Wextra", "-Werror", "-O2", "-c"]
COMPILERS = [
    ["gcc", "-std=c99", "-pedantic"],
    ["clang", "-std=c99", "-pedantic"],
    ["clang", "-x", "c++", "-std=c++11"],
    ["arm-none-eabi-g++", "-mcpu=cortex-m0plus"],
    ["avr-g++", "-mmcu=atmega328p"],
]

# Runs one tick on a blob from stdin, once that has passed its self-test.
UPLOAD = """
#include <stdio.h>
#include "policy.h"
int main(void) {
    static policy_blob blob;
    policy_state state;
    int32_t in[] = {100000, -200000}, out;
    if (!fread(&blob, sizeof blob, 1, stdin) || getchar() != EOF) return 2;
    if (!policy_self_test(&blob)) return 1;
    policy_reset(&state);
    policy_step_fixed(&blob, &state, in, &out);
    printf("%d", out);
}
"""


@pytest.fixture(scope="module")
def exported():
    return export(load_actor(filtered_policy()))


@pytest.mark.debian
@pytest.mark.parametrize("options", [{}, {"floating": True}, {"precise": True}])
def test_it_compiles_clean_as_c_and_cpp_whatever_the_signals_are_called(options, tmp_path):
    policy = filtered_policy()
    names = ['*/ #error "é" /*', "a\\\nb??/"]
    inputs = [
        s.model_copy(update={"name": n, "unit": n})
        for s, n in zip(policy.rig.inputs, names, strict=True)
    ]
    policy = replace(
        policy,
        rig=policy.rig.model_copy(update={"inputs": tuple(inputs), "name": names[0]}),
        features=replace(policy.features, names=tuple(names * 2)),
    )
    write_files(export(load_actor(policy), **options).files, tmp_path)
    for compiler in COMPILERS:
        subprocess.run([*compiler, *STRICT, "policy.c"], cwd=tmp_path, check=True)


@pytest.mark.debian
def test_two_policies_live_in_one_program(tmp_path):
    left = export(mlp([2, 6, 1]), name="left", input_range=1)
    right = export(load_actor(filtered_policy()), name="Right", floating=True)
    main = """#include <stdio.h>
        #include "left.h"
        #include "Right.h"
        int main(void) {
            float in[LEFT_INPUTS] = {0.25f, -0.5f}, out[LEFT_OUTPUTS + RIGHT_OUTPUTS];
            left_state a; Right_state b; left_reset(&a); Right_reset(&b);
            left_step(&a, in, out); Right_step(&b, in, out + 1);
            printf("%f %f", out[0], out[1]);
        }"""
    write_files({**left.files, **right.files, "main.c": main}, tmp_path)
    subprocess.run(["gcc", "main.c", "left.c", "Right.c", "-lm"], cwd=tmp_path, check=True)
    outputs = [float(word) for word in subprocess.check_output(tmp_path / "a.out").split()]
    expected = [play(e.actor.source, np.float32([[[0.25, -0.5]]])).item() for e in (left, right)]
    assert outputs == pytest.approx(expected, abs=1e-3)


def test_the_same_policy_gives_the_same_bytes_and_is_searched_once(exported, tmp_path, monkeypatch):
    monkeypatch.setenv("RL2MCU_CACHE", str(tmp_path))
    assert export(load_actor(filtered_policy())).files == exported.files
    assert f"POLICY_HASH {zlib.crc32(exported.blob):#010x}" in exported.files["policy.h"]

    monkeypatch.setitem(export.__globals__, "cheapest", lambda *_: 1 / 0)
    again = export(load_actor(filtered_policy()))
    assert (again.files, again.max_error) == (exported.files, exported.max_error)
    for policy, options in (
        (filtered_policy(seed=5), {}),
        (filtered_policy(), {"tolerance": 0.01}),
        (filtered_policy(), {"cpu": "avr"}),
    ):
        with pytest.raises(ZeroDivisionError):
            export(load_actor(policy), **options)


@pytest.mark.debian
@pytest.mark.parametrize("options", [{}, {"floating": True}, {"precise": True}])
def test_old_code_runs_new_weights_and_notices_damaged_ones(options, tmp_path):
    old = export(load_actor(filtered_policy()), **options)
    actor = load_actor(filtered_policy(seed=5, gain=0.5))
    new = old.with_actor(actor)
    assert new.files["policy.c"] == old.files["policy.c"] and new.blob != old.blob
    write_files({**old.files, "main.c": UPLOAD}, tmp_path)
    subprocess.run(["gcc", "main.c", "policy.c", "-lm"], cwd=tmp_path, check=True)
    output = int(subprocess.check_output(tmp_path / "a.out", input=new.blob))
    readings = np.float32([[[100000 / 2**22, -200000 / 2**23]]])
    assert output / 2**18 == pytest.approx(play(actor.source, readings).item(), abs=0.023)
    weights = max((m.values for m in new.weights.members if m.name != "known"), key=len).tobytes()
    damaged = new.blob.replace(weights, bytes(len(weights)))
    assert subprocess.run(tmp_path / "a.out", input=damaged).returncode == 1


def test_weights_of_another_shape_are_refused(exported):
    policy = filtered_policy()
    for other in (network_policy(policy.rig, policy.features, 9), network_policy(policy.rig)):
        with pytest.raises(CheckError, match="flash it afresh"):
            exported.with_actor(load_actor(other))


def test_the_arithmetic_on_a_board_is_made_again_from_its_recipe(exported):
    flashed = export(exported.actor, tolerance=5e-4)
    assert flashed.shape != exported.shape
    recipe = Recipe.from_bytes(flashed.recipe_bytes)
    found = export_again(exported.actor, recipe, flashed.shape)
    assert found.blob == flashed.blob
    assert export_again(exported.actor, recipe, flashed.shape + 1) is None


def test_a_high_gain_policy_meets_the_default_tolerance_everywhere():
    exported = export(load_actor(filtered_policy(gain=12, seed=3)))
    readings = np.random.default_rng(0).uniform(-1, 1, (2, 50_000, 2)).astype(np.float32) * [1, 0.5]
    errors = play(exported.controller(), readings) - play(exported.actor.source, readings)
    assert np.abs(errors).max() <= 0.023


def test_a_tolerance_that_nothing_meets_is_refused():
    with pytest.raises(CheckError, match=r"32-bit fixed point.*raise --tolerance"):
        export(mlp([2, 6, 1]), input_range=1, tolerance=1e-10)


def test_c_that_differs_from_its_source_is_refused():
    with pytest.raises(CheckError, match="off by"):
        export(replace(mlp([2, 6, 1]), source=mlp([2, 6, 1], seed=1).source))


def test_without_ranges_it_is_float_and_says_how_to_get_fixed_point():
    exported = export(mlp([2, 6, 1]))
    assert exported.arithmetic == "float" and "--input-range" in exported.notes[-1]


def test_calibrated_ranges_have_headroom_and_a_scale_for_each_input():
    policy = network_policy(rig_of([(-1, 1)] * 2))
    actor = replace(load_actor(policy), rig=None, policy=None, features=None, input_bounds=None)
    rows = np.random.default_rng(0).uniform([-0.5, -0.001], [0.5, 0.001], (100, 2))
    exported = export(actor, calibration=rows)
    beyond = np.float32([1.8 * rows])
    np.testing.assert_allclose(
        play(exported.controller(), beyond), play(actor.source, beyond), atol=2e-3
    )
    wide, narrow = exported.rig.inputs
    assert narrow.fraction_bits >= wide.fraction_bits + 8


@pytest.mark.parametrize(
    "options",
    [
        {"name": "my policy"},
        {"name": "stdint"},
        {"cpu": "z80"},
        {"input_range": 0},
        {"input_range": float("nan")},
        {"tolerance": -1},
        {"period": 0},
        {"encoding": "int8"},
        {"input_range": 1, "calibration": np.eye(2)},
        {"calibration": np.ones((5, 2))},
    ],
)
def test_options_that_make_no_sense_are_refused(options):
    with pytest.raises(InputError):
        export(mlp([2, 6, 1]), **options)


STILL_TARGET = np.column_stack([0.05 * np.sin(np.arange(50)), np.full(50, 0.25)])


@pytest.mark.parametrize("jitter", [0, 1e-7])
def test_no_range_is_guessed_for_an_input_that_never_moved(jitter):
    rows = STILL_TARGET + jitter * np.cos(np.arange(50))[:, None]
    with pytest.raises(InputError, match=r"input_1 \(always 0.25\).*--input-range"):
        export(mlp([2, 6, 1]), calibration=rows)
    assert export(mlp([2, 6, 1]), calibration=rows, floating=True).input_ranges == {}


def test_an_input_that_never_moved_takes_a_declared_range_and_the_header_tells_it():
    actor = mlp([2, 6, 1])
    bounded = replace(actor, input_bounds=(np.full(2, -2.0), np.full(2, 2.0)))
    for exported in (
        export(actor, calibration=STILL_TARGET, input_range=2),
        export(bounded, calibration=STILL_TARGET),
    ):
        assert exported.input_ranges["input_0"] == pytest.approx((-0.1, 0.1), abs=1e-4)
        assert "/* input_1: -2 to 2 */" in exported.files["policy.h"]
        far = np.float32([[[0, 1.9]]])
        assert play(exported.controller(), far) == pytest.approx(play(actor.source, far), abs=1e-4)
    with pytest.raises(InputError, match="give a wider --input-range"):
        export(actor, calibration=STILL_TARGET, input_range=0.1)


@pytest.mark.parametrize("floating", [False, True])
def test_an_output_that_has_no_limits_gets_proved_ones_but_no_firmware(floating):
    x = graph.given(40)
    actor = actor_of(graph.Graph(x, graph.dense(x, np.full((1, 40), 0.1), 1)))
    exported = export(actor, input_range=100, period=0.02, floating=floating)
    assert exported.output_ranges["output_0"] == pytest.approx((-399, 401))
    with pytest.raises(InputError, match="each output's limits"):
        exported.require_rig()
    assert "POLICY_PERIOD_US 20000L" in exported.files["policy.h"]


@pytest.mark.parametrize(
    ("options", "remedy"),
    [({"input_range": 1}, "give --period SECONDS, or"), ({"period": 0.1}, "give --input-range R")],
)
def test_firmware_gets_nothing_that_was_assumed(options, remedy):
    with pytest.raises(InputError, match=remedy):
        export(mlp([2, 6, 1]), verified=False, **options).require_rig()
