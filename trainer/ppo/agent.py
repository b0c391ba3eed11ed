"""An actor and a critic, and how they learn from a batch of experience, whatever its source."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl2mcu.errors import CheckError, InputError
from rl2mcu.policy import Choice, Layer, Network, Policy
from rl2mcu.rig import Floats
from rl2mcu.trainer.ppo import distribution as kinds
from rl2mcu.trainer.ppo.distribution import Distribution, log_probability, mean_deviation
from rl2mcu.trainer.ppo.moments import Moments
from rl2mcu.trainer.ppo.network import CHUNK, FLOAT, Integers, Net, descend, new_net
from rl2mcu.trainer.ppo.settings import PpoSettings
from rl2mcu.trainer.ppo.update import (
    Experience,
    Surrogate,
    actor_gradient,
    critic_gradient,
    estimate_advantages,
    predict,
)
from rl2mcu.trainer.run import State, check_start
from rl2mcu.trainer.task import Task

SETTLED = 1e9  # rows behind a saved policy's normalisation: new experience hardly moves it


class Agent:
    """With several axes, each has an actor and a critic of its own. They lie side by side in one
    network, with no weights between them."""

    def __init__(
        self,
        task: Task,
        settings: PpoSettings,
        random: np.random.Generator,
        start: Policy | None = None,
    ) -> None:
        """`start` gives the actor, its shape included, and the critic too if that fits."""
        self.settings, self.random = settings, random
        hidden, tanh = settings.hidden, settings.activation == "tanh"
        if start:
            network = _trainable(start, task)
            hidden = tuple(len(layer.bias) for layer in network.layers[:-1])
            actor_tanh = network.layers[0].activation == "tanh"
        else:
            hidden, actor_tanh = tuple(len(task.axes) * width for width in hidden), tanh
        critic_hidden = [len(task.axes) * width for width in settings.critic_hidden]

        self.distribution = _distribution(task, settings)
        outputs = self.distribution.axes
        if self.distribution.kind == kinds.LEARNED_GAUSSIAN:
            outputs = np.tile(outputs, 2)
        wiring = _wiring(task, hidden, outputs)
        if settings.deviation == "learned":
            wiring[-1][len(self.distribution.axes) :] = False  # a bias alone sets each deviation
        self.actor, self.actor_adam = new_net(wiring, actor_tanh, 0.01, random)
        wiring = _wiring(task, critic_hidden, np.arange(len(task.axes)))
        self.critic, self.critic_adam = new_net(wiring, tanh, 0.1, random)

        span = task.features.high.astype(float) - task.features.low
        self.features = Moments((1e-3 * span.clip(1e-6, 10)).astype(FLOAT))
        self.returns = Moments(np.full(len(task.axes), 1e-6, FLOAT))
        self._last_inputs = np.zeros((1, len(span)), FLOAT)
        self.anneal(0)
        if start:
            self._adopt(network, start.training)

    def anneal(self, progress: float) -> None:
        """Set the noise and the learning rates for this point in training, from 0 to 1."""
        settings = self.settings
        self._rate_share = 1 - progress if settings.anneal else 1.0
        fall = settings.final_noise / settings.noise if settings.deviation == "annealed" else 1
        self.distribution.deviation[:] = settings.noise * fall**progress

    def learn(self, experience: Experience, critic_only: bool = False) -> dict[str, float]:
        """One PPO update. Returns its metrics."""
        settings, steps = self.settings, len(experience.rewards)
        features, actions, log_probabilities, rewards, successors = experience
        # A new actor's outputs are near zero whatever it sees, so the first scaling may jump.
        unscaled = not self.features.sums[0, 0]
        if unscaled:
            self.features.add(features)
        inputs = self._last_inputs = self.features.normalise(features)

        values = predict(self.critic, inputs) / self.returns.scale + self.returns.mean
        advantages = estimate_advantages(
            rewards, successors, values, settings.discount, settings.gae_lambda
        )
        returns = values[:steps] + advantages
        self.returns.add(returns)
        targets = self.returns.normalise(returns)
        this_batch = Moments(self.returns.least_spread)
        this_batch.add(advantages)
        advantages = this_batch.normalise(advantages)

        surrogate = Surrogate(
            settings.surrogate == "tanh", settings.clip, settings.tanh_slope, settings.entropy
        )
        lesson = (self.distribution, surrogate, inputs, actions, log_probabilities, advantages)
        actor_rate = self._rate_share * settings.learning_rate
        critic_rate = self._rate_share * (settings.critic_learning_rate or settings.learning_rate)
        parts, limit = max(1, round(steps / settings.minibatch)), settings.max_gradient
        for _ in range(settings.epochs):
            order, squares, divergence = self.random.permutation(steps), 0.0, 0.0
            for part in range(parts):
                minibatch = order[part * steps // parts : (part + 1) * steps // parts]
                squares += critic_gradient(self.critic, inputs, targets, minibatch)
                descend(self.critic, self.critic_adam, critic_rate, limit, 0.0)
                if not critic_only:
                    divergence += actor_gradient(self.actor, *lesson, minibatch)
                    descend(self.actor, self.actor_adam, actor_rate, limit, settings.weight_decay)

        if not math.isfinite(squares + divergence + self.actor.weights.sum()):
            raise CheckError("the networks' weights overflowed: lower [ppo] learning_rate")
        if not unscaled:
            self.features.add(features)
        return {"critic_error": squares / targets.size, "kl": divergence / targets.size}

    def log_probabilities(self, features: Floats, actions: Floats) -> Floats:
        """[steps, axis], for actions that this policy took elsewhere, as on a board."""
        outputs = predict(self.actor, self.features.normalise(features)).T.copy()
        result = np.empty((len(self.returns.mean), len(actions)), FLOAT)
        log_probability(self.distribution, outputs, actions, np.arange(len(actions)), result)
        return result.T.copy()

    def deviation(self) -> Floats:
        """Each action's standard deviation, on average over the last batch."""
        if self.distribution.kind != kinds.LEARNED_GAUSSIAN:
            return self.distribution.deviation.copy()
        some = self._last_inputs[:: 1 + len(self._last_inputs) // CHUNK].copy()
        return mean_deviation(self.distribution, predict(self.actor, some).T.copy())

    def policy(self, task: Task, **training: Any) -> Policy:
        """The actor without its noise. It carries the critic, so that learning can go on."""
        *hidden, (weight, bias) = _layers(self.actor)
        actions = len(self.distribution.axes)
        layers = (
            *(Layer(w.copy(), b.copy(), "tanh" if self.actor.tanh else "relu") for w, b in hidden),
            Layer(weight[:actions].copy(), bias[:actions].copy(), "linear"),
        )
        actor = Network(self.features.mean.copy(), self.features.scale.copy(), layers)
        critic = {
            "layers": [[_short(weight), _short(bias)] for weight, bias in _layers(self.critic)],
            "tanh": self.critic.tanh,
            "mean": self.returns.mean.tolist(),
            "scale": self.returns.scale.tolist(),
        }
        training |= {"algorithm": "ppo", "deviation": self.deviation().tolist(), "critic": critic}
        return Policy(task.rig, task.features, actor, task.head, task.data, training)

    def arrays(self) -> State:
        """All that learning changes, not copied: write into them to restore it."""
        arrays: State = {"actor": self.actor.weights, "critic": self.critic.weights}
        for owner, adam in ("actor", self.actor_adam), ("critic", self.critic_adam):
            arrays |= {f"{owner}.{name}": array for name, array in adam._asdict().items()}
        for owner, moments in ("features", self.features), ("returns", self.returns):
            arrays |= {f"{owner}.{name}": array for name, array in vars(moments).items()}
        return arrays

    def _adopt(self, actor: Network, training: dict[str, Any]) -> None:
        self.features.assume(actor.mean, actor.scale, SETTLED)
        for (weight, bias), layer in zip(_layers(self.actor), actor.layers, strict=True):
            weight[: len(layer.bias)], bias[: len(layer.bias)] = layer.weight, layer.bias
        critic, ours = training.get("critic"), _layers(self.critic)
        if (
            critic
            and critic["tanh"] == self.critic.tanh
            and [np.shape(weight) for weight, _ in critic["layers"]] == [w.shape for w, _ in ours]
        ):
            for (weight, bias), saved in zip(ours, critic["layers"], strict=True):
                weight[:], bias[:] = saved
            self.returns.assume(critic["mean"], critic["scale"], SETTLED)


def _distribution(task: Task, settings: PpoSettings) -> Distribution:
    if isinstance(task.head, Choice):
        if len(task.axes) > 1:
            raise InputError("discrete actions cannot be split among axes: give the task one axis")
        choices = np.zeros(len(task.head.commands), np.int64)
        return Distribution(kinds.CATEGORICAL, choices, np.zeros(0, FLOAT))
    axes = np.zeros(task.head.matrix.shape[1], np.int64)
    for index, axis in enumerate(task.axes):
        axes[list(axis.actions)] = index
    kind = kinds.FIXED_GAUSSIAN if settings.deviation == "annealed" else kinds.LEARNED_GAUSSIAN
    return Distribution(kind, axes, np.zeros(len(axes), FLOAT))


def _wiring(task: Task, hidden: Sequence[int], outputs: Integers) -> list[NDArray[np.bool_]]:
    """For each layer, which inputs each unit sees: those of its own axis."""
    features = np.arange(len(task.features.names))
    sees = np.array([np.isin(features, axis.features) for axis in task.axes])
    owners = [*(np.arange(width) * len(task.axes) // width for width in hidden), outputs]
    return [sees[owners[0]], *(above[:, None] == below for below, above in pairwise(owners))]


def _trainable(policy: Policy, task: Task) -> Network:
    check_start(policy, task)
    actor = policy.actor
    if not isinstance(actor, Network):
        raise InputError("PPO cannot go on from a Q-table: use --algo q")
    *hidden, last = (layer.activation for layer in actor.layers)
    if last != "linear" or set(hidden) not in (set(), {"relu"}, {"tanh"}):
        made_by = policy.training.get("algorithm", "the algorithm that made it")
        raise InputError(f"PPO cannot go on from an actor with these activations: use {made_by}")
    return actor


def _layers(net: Net) -> list[tuple[Floats, Floats]]:
    """Views of each layer's weight and bias, without the padding."""
    return [
        (weights[:outputs, 1 : 1 + inputs], weights[:outputs, 0])
        for weights, (inputs, outputs) in zip(net.weights, pairwise(net.widths), strict=True)
    ]


def _short(array: Floats) -> Any:
    return array.astype(float).round(5).tolist()
