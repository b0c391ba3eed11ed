"""`budget` against `train` and `generate`, and its advice against both."""

import re
from dataclasses import replace

import numpy as np
import pytest

from rl2mcu.codegen.export import export
from rl2mcu.codegen.importers import load_actor
from rl2mcu.codegen.sizing import least_weight_bytes
from rl2mcu.errors import CheckError, InputError
from rl2mcu.policy import Table
from rl2mcu.policy_file import save_policy
from rl2mcu.trainer.learners import GOAL_LEARNER, LEARNERS, RIG_LEARNER
from rl2mcu.trainer.ppo.agent import PpoAgent
from rl2mcu.trainer.ppo.settings import PpoSettings
from rl2mcu.trainer.q.learner import QLearner
from rl2mcu.trainer.sac.agent import SacAgent
from rl2mcu.trainer.task import load_task
from rl2mcu.trainer.task.files import built_in_tasks
from rl2mcu.trainer.training.config import untrained_policy
from rl2mcu.workflows.budget import budget
from rl2mcu.workflows.emulate import emulate
from rl2mcu.workflows.generate import generate
from tests.host.budget.policies import custom_network, table

MOTORCYCLE = load_task("motorcycle")


def first_policy(task, algo):
    if algo == "ppo":
        settings = task.settings("ppo", PpoSettings)
        return PpoAgent(task, settings, np.random.default_rng(0)).policy(task)
    return (SacAgent(task, 0) if algo == "sac" else QLearner(task, 0)).policy()


def shape(make, task, algo):
    try:
        actor = make(task, algo).actor
    except InputError as error:
        return str(error)
    if isinstance(actor, Table):
        return actor.values.shape
    return [(layer.weight.shape, layer.activation) for layer in actor.layers]


@pytest.mark.parametrize("algo", sorted({*LEARNERS} - {GOAL_LEARNER, RIG_LEARNER}))
@pytest.mark.parametrize("name", [*built_in_tasks(), "gym:CartPole-v1"])
def test_a_task_is_sized_in_the_shape_that_its_learner_makes(name, algo):
    task = load_task(name)
    assert shape(untrained_policy, task, algo) == shape(first_policy, task, algo)


def test_each_reward_has_hidden_units_of_its_own():
    task = load_task("helicopter").changed({"ppo": {"hidden": [20]}})
    assert [len(layer.bias) for layer in untrained_policy(task, "ppo").actor.layers] == [40, 2]


def test_the_tasks_own_algorithm_is_the_one_that_is_sized(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('extends = "motorcycle"\nalgorithm = "sac"\n[sac]\nhidden = [40, 40]\n')
    assert budget(path, "nano_33_iot").data_bytes > 2 * 40 * 40


def policy_of(sizes):
    """A table has no task here, so that its bins cannot be merged."""
    if "bins" in sizes:
        return replace(table(MOTORCYCLE, sizes["bins"], 3), task={})
    return custom_network(3, sizes["hidden"], 1, sizes["period"])


def agreed(policy, options, folder):
    told = budget(policy, **options)
    if told.fits:
        assert generate(policy, folder, **options).weight_bytes == told.data_bytes
    else:
        with pytest.raises(CheckError):
            generate(policy, folder, **options)
        assert not folder.exists()
    return told


def followed(advice, sizes, options):
    numbers, words = [int(n) for n in re.findall(r"\d+", advice)], advice.replace(",", "").split()
    match words:
        case ["--board", board, *_]:
            return sizes, options | {"board": board}
        case ["--max-bytes", most]:
            return sizes, options | {"max_bytes": int(most)}
        case ["--encoding", encoding, *_]:
            return sizes, options | {"encoding": encoding, "floating": False}
        case ["a", "period", "of", millis, *_]:
            return sizes | {"period": float(millis) / 1000}, options
        case ["a", "grid", *_]:
            return {"bins": numbers[0]}, options
    return sizes | {"hidden": numbers}, options


def drawn(seed):
    random = np.random.default_rng(seed)
    options = {"board": ("uno", "nano_33_iot")[seed // 2 % 2]}
    if random.random() < 0.7:
        options["max_bytes"] = int(np.exp(random.uniform(np.log(1200), np.log(60_000))))
    if seed % 2:
        options |= random.choice([{}, {"encoding": "int16"}, {"floating": True}])
        return {"bins": int(random.integers(6, 24))}, options
    options |= random.choice([{}, {"precise": True}, {"floating": True}])
    hidden = random.integers(8, 48, random.integers(1, 3)).tolist()
    return {"hidden": hidden, "period": float(random.choice([0.004, 0.02]))}, options


@pytest.mark.parametrize("seed", range(8))
def test_generate_accepts_just_what_fits_and_all_that_is_advised(seed, tmp_path):
    sizes, options = drawn(seed)
    told = agreed(policy_of(sizes), options, tmp_path / "asked")
    for number, advice in enumerate(told.would_fit):
        changed, new_options = followed(advice, sizes, options)
        generate(policy_of(changed), tmp_path / str(number), **new_options)


@pytest.mark.parametrize("board", ["uno", "nano_33_iot"])
def test_the_advised_byte_limit_is_the_least_that_generate_accepts(board, tmp_path):
    policy = custom_network(3, [8], 1)
    (advice,) = budget(policy, board, max_bytes=100).would_fit
    least = int(advice.removeprefix("--max-bytes "))
    assert agreed(policy, {"board": board, "max_bytes": least}, tmp_path / "a").fits
    assert not agreed(policy, {"board": board, "max_bytes": least - 1}, tmp_path / "b").fits


def test_a_grid_that_generate_would_merge_fits(tmp_path):
    coarse, fine = table(MOTORCYCLE, 4, 3), table(MOTORCYCLE, 20, 3)
    values = coarse.actor.values.repeat(5, 0).repeat(5, 1).repeat(5, 2)
    policy = replace(fine, actor=replace(fine.actor, values=values))
    told = agreed(policy, {"board": "nano_33_iot", "max_bytes": 1500}, tmp_path / "project")
    assert told.fits
    assert told.policy_bytes <= 1500


def test_a_generous_byte_limit_takes_no_encoding_that_the_board_cannot_hold(tmp_path):
    policy, options = policy_of({"bins": 14}), {"board": "uno", "max_bytes": 100_000}
    assert agreed(policy, options, tmp_path / "project").fits


def test_a_grid_that_is_yet_to_be_learned_is_never_merged(tmp_path):
    whole = budget("motorcycle-paper", "nano_33_iot", learn=True)
    options = {"board": "nano_33_iot", "learn": True, "max_bytes": whole.policy_bytes}
    assert not agreed("motorcycle-paper", options, tmp_path / "project").fits


def test_what_misses_its_tolerance_does_not_fit(tmp_path):
    options = {"board": "nano_33_iot", "tolerance": 1e-12}
    told = agreed(custom_network(3, [8], 1), options, tmp_path / "project")
    assert "--tolerance" in told.over[0]


@pytest.mark.parametrize("cpu", ["portable", "avr", "cortex-m0plus", "cortex-m4f"])
@pytest.mark.parametrize("floating", [False, True])
def test_the_lower_bound_holds_even_for_weights_that_are_zero(cpu, floating):
    policy = custom_network(5, [33, 17], 2)
    policy.actor.layers[1].weight[1:] = 0
    actor = load_actor(policy)
    exported = export(actor, cpu=cpu, floating=floating, tolerance=1, verified=False)
    assert exported.data_bytes / 2 < least_weight_bytes(actor, floating) <= exported.data_bytes


@pytest.mark.parametrize(
    ("options", "limit"),
    [
        ({"board": "nano_33_iot"}, "Flash"),
        ({"cpu": "avr"}, "Weights in one piece"),
        ({"max_bytes": 100_000}, "--max-bytes"),
    ],
)
def test_a_vast_network_is_refused_before_it_is_quantised(options, limit, tmp_path, monkeypatch):
    monkeypatch.setitem(generate.__globals__, "export", lambda *_, **__: pytest.fail("exported"))
    with pytest.raises(CheckError, match=rf"{limit} is over by at least .*\(504,000 of"):
        generate(custom_network(3, [500, 500], 1), tmp_path, **options)


def test_the_widths_advised_for_a_vast_task_fit_when_written_into_it(tmp_path):
    def sized(hidden):
        text = f'extends = "helicopter"\ndriver = "custom"\n[ppo]\nhidden = {hidden}\n'
        (tmp_path / "task.toml").write_text(text)
        return budget(tmp_path, "nano_33_iot")

    (advice,) = sized([400, 400]).would_fit
    hidden = [int(width) for width in re.findall(r"\d+", advice)]
    assert sized(hidden).fits
    assert not sized([2 * width for width in hidden]).fits


def test_a_folder_that_is_both_a_task_and_a_run_is_a_run(tmp_path):
    (tmp_path / "task.toml").write_text('extends = "motorcycle"')
    save_policy(table(MOTORCYCLE, 3, 3), tmp_path / "policy.onnx")
    board = {"board": "nano_33_iot", "learn": True}
    file = generate(tmp_path / "policy.onnx", tmp_path / "a", **board)
    assert generate(tmp_path, tmp_path / "b", **board).hash == file.hash
    assert budget(tmp_path, "nano_33_iot").data_bytes == file.weight_bytes

    save_policy(untrained_policy(MOTORCYCLE, "ppo"), tmp_path / "policy.onnx")
    with pytest.raises(InputError, match="--learn is for a Q-table"):
        next(emulate(tmp_path, learn=True))
