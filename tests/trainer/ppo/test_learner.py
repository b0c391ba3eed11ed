import gymnasium
import numpy as np
import pytest
from scipy import stats

from rl2mcu.controller import FloatController
from rl2mcu.errors import InputError
from rl2mcu.policy_file import from_onnx, to_onnx
from rl2mcu.trainer.evaluation import trial_for
from rl2mcu.trainer.ppo.learner import PpoLearner
from rl2mcu.trainer.ppo.update import TERMINAL
from rl2mcu.trainer.task import load_task

PENDULUM = load_task("pendulum")


def finish(learner):
    while learner.progress < 1:
        metrics = learner.advance()
    return metrics


def as_bytes(learner):
    return to_onnx(learner.policy()).SerializeToString()


def experience_of(learner, monkeypatch):
    """The next batch, which the learner is kept from learning from."""
    batches = []
    monkeypatch.setattr(learner.agent, "learn", lambda batch: batches.append(batch) or {})
    learner.advance()
    return batches[0]


def gymnasium_return(name, policy, episodes=10):
    environment, controller, total = gymnasium.make(name), FloatController(policy), 0
    for seed in range(episodes):
        (seen, _), ended = environment.reset(seed=seed), []
        while not any(ended):
            action = controller.step(seen[None])[0]
            action = action if environment.action_space.shape else int(action[0])
            seen, reward, *ended, _ = environment.step(action)
            total += reward
    return total / episodes


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"activation": "tanh"},
        {"surrogate": "tanh", "deviation": "state"},
        {"deviation": "learned", "entropy": 0.02},
    ],
    ids=str,
)
def test_it_swings_up_gymnasiums_pendulum(options):
    learner = PpoLearner(
        PENDULUM.changed({"ppo": {"learning_rate": 0.01} | options}), steps=300_000
    )
    finish(learner)
    assert gymnasium_return("Pendulum-v1", learner.policy()) > -250  # about −1200 untrained


def test_it_learns_discrete_actions_from_a_gymnasium_environment():
    learner = PpoLearner(load_task("gym:CartPole-v1"), steps=30_000)
    finish(learner)
    assert gymnasium_return("CartPole-v1", learner.policy(), episodes=3) > 300


def test_the_motorcycle_passes_its_trial():
    task = load_task("motorcycle")
    learners, trial = [PpoLearner(task, seed) for seed in range(3)], trial_for(task)
    for learner in learners:
        finish(learner)
    found = [trial.figures(FloatController(learner.policy())) for learner in learners]
    assert min(figures["stays_up"] for figures in found) >= 0.99
    assert np.median([figures["weak_motor"] for figures in found]) >= 0.95
    assert all(x["widest_lean_deg"] >= 5 and x["chatter"] <= 0.05 for x in found)


def test_the_seed_decides_the_policy():
    learners = [PpoLearner(PENDULUM, seed, 5000) for seed in (3, 3, 4)]
    for learner in learners:
        finish(learner)
    first, again, other = (learner.policy().actor.layers[0].weight for learner in learners)
    assert (first == again).all() and (first != other).any()


@pytest.mark.parametrize("stop", [0.2, 0.8])
def test_restoring_in_either_stage_changes_nothing(stop):
    task = load_task("helicopter-paper")
    whole, second_part = PpoLearner(task, 1, 60_000), PpoLearner(task, 1, 60_000)
    while whole.progress < stop:
        whole.advance()
    second_part.restore(whole.state())
    assert finish(whole)["stage"] == finish(second_part)["stage"] == 2
    assert as_bytes(whole) == as_bytes(second_part)


def test_each_axis_acts_on_its_own_features_alone():
    task = load_task("helicopter-paper")
    learner = PpoLearner(task, steps=20_000)
    finish(learner)
    hidden, last = learner.policy().actor.layers
    reach = abs(last.weight) @ abs(hidden.weight)
    assert len(task.axes) == 2
    for axis in task.axes:
        assert set(np.flatnonzero(reach[axis.actions[0]])) == set(axis.features)


def test_it_stops_once_good_enough():
    learner = PpoLearner(PENDULUM.changed({"ppo": {"good_enough": -700}}), steps=2_000_000)
    assert finish(learner)["episode_return"] >= -700
    assert 200 * 100 < learner.steps < 500_000


def test_a_time_limit_leads_to_the_last_sight_and_a_fall_to_nothing(monkeypatch):
    features, _, _, _, successors = experience_of(PpoLearner(PENDULUM), monkeypatch)
    angles = np.arctan2(features[:, 1], features[:, 0])
    turned = angles[successors] - angles[: len(successors)] - 0.05 * features[successors, 2]
    assert len(features) > len(successors) + 64, "no episode was cut short"
    np.testing.assert_allclose(np.sin(turned / 2), 0, atol=1e-4)

    features, _, _, _, successors = experience_of(PpoLearner(load_task("motorcycle")), monkeypatch)
    leans = np.degrees(abs(features[: len(successors), 0]))
    assert leans[successors == TERMINAL].min() > 10


def test_noise_is_independent_and_normal(monkeypatch):
    task = load_task("quadrotor").changed({"ppo": {"environments": 300, "noise": 0.5}})
    learner = PpoLearner(task)
    learner.agent.actor.weights[:] = 0
    _, actions, log_probabilities, *_ = experience_of(learner, monkeypatch)
    assert stats.kstest(actions.ravel() / 0.5, "norm").pvalue > 0.01
    neighbours = np.hstack([actions[:-300], actions[1:-299], actions[256:-44], actions[300:]])
    np.testing.assert_allclose(np.corrcoef(neighbours.T), np.eye(16), atol=0.03)
    densities = stats.norm.logpdf(actions, scale=0.5) + np.log(2 * np.pi) / 2  # less the constant
    again = densities.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(again, log_probabilities, atol=1e-5)


def test_choices_are_drawn_by_their_softmax(monkeypatch):
    learner = PpoLearner(load_task("gym:Acrobot-v1"))
    learner.agent.actor.weights[:] = 0
    learner.agent.actor.weights[-1, :3, 0] = np.log([0.1, 0.6, 0.3])
    actions = experience_of(learner, monkeypatch).actions
    shares = np.bincount(actions[:, 0].astype(int)) / len(actions)
    np.testing.assert_allclose(shares, [0.1, 0.6, 0.3], atol=0.04)


def test_it_goes_on_from_a_saved_policy_with_its_critic():
    first = PpoLearner(PENDULUM, steps=20_000)
    finish(first)
    saved = from_onnx(to_onnx(first.policy()))
    second = PpoLearner(PENDULUM.changed({"ppo": {"hidden": [5]}}), start=saved)
    readings = np.random.default_rng(0).uniform(-1, 1, (50, 3))
    commands = [FloatController(policy).step(readings) for policy in (saved, second.policy())]
    np.testing.assert_array_equal(*commands)
    np.testing.assert_allclose(second.agent.critic.weights, first.agent.critic.weights, atol=1e-5)
    with pytest.raises(InputError, match=r"features cos_angle.*but the task has"):
        PpoLearner(load_task("motorcycle"), start=saved)
