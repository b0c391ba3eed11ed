"""Lessons on the real firmware keep within the limits that the starting policy keeps."""

from dataclasses import replace

import numpy as np
import pandas
import pytest

from rl2mcu.arguments.policy import Request
from rl2mcu.arguments.port import virtual_board
from rl2mcu.codegen.importers import load_actor
from rl2mcu.controller import FloatController
from rl2mcu.firmware.protocol import Mode, Reason
from rl2mcu.host.control.real_time import run_episode
from rl2mcu.host.learning.deployment import Deployer
from rl2mcu.host.learning.episode import EpisodeRecorder
from rl2mcu.host.learning.known_plant import KnownPlant
from rl2mcu.host.learning.lesson import Lesson
from rl2mcu.host.learning.safety.filter import Thresholds
from rl2mcu.host.learning.safety.rollouts import SafetyRollouts
from rl2mcu.host.learning.schedule import Phase
from rl2mcu.host.link.link import connect
from rl2mcu.host.link.readiness import arm_when_ready
from rl2mcu.host.recording.stretches import Stretch
from rl2mcu.policy import Layer, Network, Policy
from rl2mcu.policy_file import load_policy
from rl2mcu.trainer.task import load_task
from rl2mcu.trainer.training.config import RunConfig, open_run
from rl2mcu.trainer.training.rig_learner import Behaviour, Exploration
from tests.host.learning.test_lesson import UNCONSTRAINED, Spy, until
from tests.support.own_rigs import cart
from tests.support.served import linear_policy
from tests.trainer.test_identification import recording


def steering(task, stiffness, damping, bias=0.0):
    layer = Layer(np.float32([[stiffness, -damping]]), np.float32([bias]), "linear")
    actor = Network(np.zeros(2, "f4"), np.ones(2, "f4"), (layer,))
    return Policy(task.rig, task.features, actor, task.head, task.data)


@pytest.fixture
def learned(tmp_path, monkeypatch):
    def learn(task, policies, spread, on, parameters=None):
        spy = Spy()
        spy.policies, spy.exploration = policies, Exploration(spread, hold=10)
        monkeypatch.setattr(RunConfig, "rig_learner", lambda _: spy)
        config = open_run(task, tmp_path / "run", on_rig=True)
        board = virtual_board(Request(load_actor(policies[0]), task), parameters)
        with connect(board) as link, Lesson(link, config, on, 70, lockstep=True) as lesson:
            until(lesson)
        return lesson, spy, pandas.read_csv(config.run.log_path)

    return learn


@pytest.mark.parametrize("on", [Mode.BOARD, Mode.HOST])
@pytest.mark.parametrize("later", [(4, 2, 0), (4, 0, 0), (-4, 2, 0), (4, 2, 1.5)])
def test_neither_noise_nor_a_worse_policy_takes_a_cart_off_its_rail(learned, tmp_path, on, later):
    task = load_task(cart(tmp_path))
    policies = [steering(task, 4, 2), steering(task, *later)]
    lesson, spy, log = learned(task, policies, 3.0, on, {"mass": 0.6})
    assert 0 < log.position.min() < log.position.max() < 1
    assert sum(not episode.test for episode in lesson.status.episodes) > 5
    assert load_policy(tmp_path / "run/policy.onnx").actor.layers[0].weight.tolist() == [[4, -2]]
    explored = [(trajectory, behaviour) for trajectory, behaviour in spy.given if behaviour]
    assert 0.05 < explored[0][1].exploration.spread < 3
    rescues = sum(episode.rescued for episode in lesson.status.episodes)
    assert sum(trajectory.fell for trajectory, _ in spy.given) == rescues
    assert rescues or later == (4, 2, 0)


def test_a_policy_is_vetted_on_the_plant_that_fits_the_rig(tmp_path):
    """The task's cart is so heavy that these gains overshoot its rail; the rig's is not."""
    rig = load_task(cart(tmp_path))
    task = rig.changed({"parameters": {"mass": 2.5}})
    deployer = Deployer(steering(task, 1, 3), None)
    start, later = (
        deployer(Behaviour(steering(task, *gains), Exploration())) for gains in ((1, 3), (4, 1))
    )
    rollouts = SafetyRollouts(task, deployer.host_code, start)
    never = np.full((1, 1, 1), np.inf)
    assert not rollouts.passes(later, Thresholds(never, never))

    episode, plant = EpisodeRecorder(start, Phase.EXPLORING, 500), KnownPlant(task)
    with connect(virtual_board(Request(load_actor(start.policy), rig))) as link:
        link.explore(1.0, hold=10)
        arm_when_ready(link, Mode.BOARD)
        run_episode(link, 500, watch=episode.add)
    episode.end(Reason.NONE, 10)
    plant.review(episode)
    assert rollouts.redraw(plant.refit())
    assert rollouts.passes(later, Thresholds(never, never))


def test_rehearsals_find_out_a_policy_that_falls_from_a_few_starts(tmp_path):
    """With hardly any damping, a pull to 0.6 throws the cart off the rail from below 0.2."""
    task = load_task(cart(tmp_path))
    steady, other, rash = (steering(task, *x) for x in ((2, 2), (1, 2), (2, 0.1, 0.2)))
    plant = KnownPlant(task.changed({"parameters": {"mass": 1.0}}))
    for seed, position in enumerate((0.2, 0.4, 0.6, 0.7)):
        run = recording(task, FloatController(steady), 200, 0.5, seed, start={"position": position})
        stretches = [Stretch(0.0, seed, *run, Reason.NONE)]
        plant.review(EpisodeRecorder(None, Phase.TESTING, 200, stretches=stretches))
    assert plant.steadier(rash, steady, 3) is None, "nothing has gone wrong on this rig"
    plant.review(EpisodeRecorder(None, Phase.EXPLORING, 200, rescued_at=1))
    assert plant.steadier(rash, steady, 3) is plant.steadier(steady, rash, 3) is steady
    assert plant.steadier(steady, other, 3) is None


def test_targets_that_spin_a_helicopter_up_are_taken_back(learned):
    targets = {"elevation_target": [0.08, 0.1], "pitch_target": [0.26, 0.28]}
    changes = {
        "starts": dict.fromkeys(UNCONSTRAINED.declared.starts, targets),
        "parameters": {"travel_drag": 0.0},
        "limits": {"travel_rate": {"low": -2.5, "high": 2.5}},
        "episode": {"seconds": 4.0},
    }
    task = UNCONSTRAINED.changed(changes)
    policy = replace(linear_policy("helicopter"), rig=task.rig, task=task.data)
    lesson, _, log = learned(task, [policy], 0.1, Mode.BOARD)
    assert log.travel_rate.abs().max() > 1.5
    assert any(episode.rescued for episode in lesson.status.episodes)
    assert not any(episode.fell for episode in lesson.status.episodes)
