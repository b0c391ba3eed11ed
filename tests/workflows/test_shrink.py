import random
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch

import rl2mcu
from rl2mcu.controller import FloatController
from rl2mcu.errors import CheckError, InputError
from rl2mcu.policy_file import load_policy
from rl2mcu.rig import bounds
from rl2mcu.trainer.shrinking.exams import exam_for
from rl2mcu.trainer.shrinking.lessons import played
from rl2mcu.trainer.shrinking.student import gentle
from rl2mcu.trainer.task import load_task
from tests.support.served import linear_policy

ROWS = np.random.default_rng(0).uniform(-1, 1, (1500, 3)).astype(np.float32)


def padded(gains, width=48):
    """A large network that computes little more than gains·x."""
    torch.manual_seed(0)
    gains = torch.tensor(gains)
    first, last = torch.nn.Linear(gains.shape[1], width), torch.nn.Linear(width, len(gains))
    with torch.no_grad():
        first.weight *= 0.2
        last.weight[:] = gains @ torch.linalg.pinv(first.weight)
        first.bias[:] = last.bias[:] = 0
    return torch.nn.Sequential(first, torch.nn.Tanh(), last)


@pytest.fixture
def recording(tmp_path):
    np.save(tmp_path / "seen.npy", ROWS)
    return tmp_path / "seen.npy"


def test_a_gymnasium_actor_keeps_its_return(tmp_path):
    pushing = padded([[0.0, -100.0], [0.0, 0.0], [0.0, 100.0]])
    file = tmp_path / "small.onnx"
    shrunk = rl2mcu.shrink(pushing, file, task="gym:MountainCar-v0")
    assert shrunk.passed and shrunk.weights <= 10 < shrunk.original_weights  # two units at most
    assert "Sizes tried" in shrunk.report.read_text()

    environment, policy = gymnasium.make("MountainCar-v0"), FloatController(load_policy(file))
    for seed in range(5):
        seen, arrived, late = environment.reset(seed=seed)[0], False, False
        while not (arrived or late):
            seen, _, arrived, late, _ = environment.step(int(policy.step(seen[None])[0, 0]))
        assert arrived


class Tightrope(gymnasium.Env):
    """One step, which fails 3 times in 10 at best, and more often with a push. Each push has its
    own luck, as in a chaotic plant."""

    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.episode = seed or 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        luck = random.Random(f"{self.episode} {action[0]}").random()
        return np.zeros(1, np.float32), float(luck > 0.3 + abs(action[0])), True, False, {}


gymnasium.register("Tightrope-v0", Tightrope, max_episode_steps=1, disable_env_checker=True)


@pytest.mark.parametrize(("push", "passes"), [(1e-6, range(16, 21)), (0.11, range(2))])
def test_scatter_neither_hides_a_loss_nor_invents_one(push, passes):
    def pushing(x):
        return SimpleNamespace(reset=lambda _: None, step=lambda seen: np.full_like(seen, x))

    exams = (exam_for(load_task("gym:Tightrope-v0"), pushing(0), seed) for seed in range(20))
    assert sum(not exam.sit(pushing(push), paper=1).losses for exam in exams) in passes


def test_a_gentle_student_nears_its_limits_smoothly():
    policy = linear_policy("helicopter")
    low, high = bounds(policy.rig.outputs)
    seen = np.random.default_rng(0).uniform(*bounds(policy.rig.inputs), (200, 4)).astype("f4")
    plain, softer = (played(FloatController(x), seen[None])[0] for x in (policy, gentle(policy)))
    inside, (middle, half) = (plain > low) & (plain < high), ((high + low) / 2, (high - low) / 2)
    due = middle + 0.9 * half * np.tanh((plain - middle) / half)
    assert inside.any() and softer[inside] == pytest.approx(due[inside], abs=1e-3)
    assert (abs(softer - middle) < 0.901 * half).all()


def test_with_only_observations_it_matches_actions_and_says_so(tmp_path, recording):
    actor, file = padded([[1.0, -0.5, 0.0]]), tmp_path / "small.onnx"
    shrunk = rl2mcu.shrink(actor, file, calibrate=recording)
    assert shrunk.passed and not shrunk.closed_loop and "all that was checked" in shrunk.checked
    unseen = np.random.default_rng(1).uniform(-0.9, 0.9, (200, 3)).astype(np.float32)
    due = actor(torch.tensor(unseen)).detach().numpy()
    assert abs(FloatController(load_policy(file)).step(unseen) - due).max() < 0.1
    with pytest.raises(InputError, match="the real period and output limits"):
        rl2mcu.generate(file, tmp_path / "uno", board="uno")


def test_an_input_that_stood_still_is_not_lost(tmp_path):
    np.save(tmp_path / "still.npy", ROWS * [1, 0, 1])
    options = {"calibrate": tmp_path / "still.npy", "input_range": 1}
    shrunk = rl2mcu.shrink(padded([[1.0, -0.5, 0.0]]), tmp_path / "small.onnx", **options)
    policy = FloatController(load_policy(shrunk.policy))
    assert policy.step(np.array([[0, 0.8, 0]])).item() == pytest.approx(-0.4, abs=0.05)


def test_a_recurrent_actor_gets_filters_for_its_memory(tmp_path, recording):
    task = tmp_path / "task.toml"
    task.write_text(
        'name = "stack"\nperiod = 0.01\nactor = { frames = 2, action = "clip" }\n'
        "outputs.u = { low = -2, high = 2 }\n"
        + "".join(f"inputs.{name} = {{ low = -1.5, high = 1.5 }}\n" for name in "xyz")
    )
    change = padded([[-1.0, 0.0, 0.0, 1.0, 0.0, 0.0]])
    shrunk = rl2mcu.shrink(change, tmp_path / "small.onnx", calibrate=recording, task=task)
    assert shrunk.passed and "rate_of_x" in load_policy(shrunk.policy).features.names


def test_a_limit_that_costs_something_is_told(tmp_path, recording):
    torch.manual_seed(0)
    layers = torch.nn.Linear(3, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1)
    actor, file = torch.nn.Sequential(*layers), tmp_path / "small.onnx"
    with pytest.raises(CheckError, match="`rl2mcu shrink` looks for"):
        rl2mcu.generate(actor, tmp_path / "c", calibrate=recording, max_bytes=100)
    with pytest.raises(CheckError, match="not even the smallest"):
        rl2mcu.shrink(actor, file, calibrate=recording, max_bytes=100)
    assert not file.exists()
    shrunk = rl2mcu.shrink(actor, file, calibrate=recording, max_bytes=900)
    assert not shrunk.passed and shrunk.score < 0.97 and "falls short" in shrunk.verdict
    rl2mcu.generate(file, tmp_path / "c", max_bytes=900)


def test_it_needs_something_to_judge_by_and_keeps_the_original(tmp_path):
    with pytest.raises(InputError, match=r"add --task\. Or give recorded observations"):
        rl2mcu.shrink(padded([[1.0]]), tmp_path / "small.onnx")
    with pytest.raises(InputError, match="is the original"):
        rl2mcu.shrink(tmp_path / "actor.onnx", tmp_path / "actor.onnx")
