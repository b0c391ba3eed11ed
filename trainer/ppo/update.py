"""The arithmetic of one PPO update: values, advantages, and a pass each for critic and actor."""

import math
from typing import NamedTuple

import numpy as np

from rl2mcu.rig import Floats
from rl2mcu.trainer.compiled import compiled
from rl2mcu.trainer.ppo.distribution import Distribution, differentiate, log_probability
from rl2mcu.trainer.ppo.network import CHUNK, FLOAT, Integers, Net, backward, forward

TERMINAL = -1


class Experience(NamedTuple):
    """Steps from any source: side-by-side simulations, or a rig's episodes of any length."""

    features: Floats
    """[steps + more, feature]: what each step saw, then last sights on which no step acted."""
    actions: Floats
    """[steps, action], before clipping. A discrete action is its index."""
    log_probabilities: Floats
    """[steps, axis], under the policy that acted."""
    rewards: Floats
    """[steps, axis]"""
    successors: Integers
    """[steps]: the later row of `features` that each step led to, or TERMINAL after a fall.
    An episode that was only cut short leads to its last sight, whose value stands for the rest."""


class Surrogate(NamedTuple):
    tanh: bool
    clip: float
    slope: float
    entropy: float


@compiled
def predict(net: Net, inputs: Floats) -> Floats:
    """The outputs [row, unit] for every row of `inputs`."""
    rows = np.arange(len(inputs))
    predictions = np.empty((len(inputs), net.widths[-1]), FLOAT)
    for first in range(0, len(rows), CHUNK):
        samples = rows[first : first + CHUNK]
        outputs, chunk = forward(net, inputs, samples), predictions[first:]
        for unit in range(net.widths[-1]):
            for column in range(len(samples)):
                chunk[column, unit] = outputs[unit, column]
    return predictions


@compiled
def estimate_advantages(
    rewards: Floats, successors: Integers, values: Floats, discount: float, gae_lambda: float
) -> Floats:
    """Generalised advantage estimation: how much better each step went than the critic thought."""
    steps, axes = rewards.shape
    advantages = np.zeros(values.shape, FLOAT)
    for axis in range(axes):
        for step in range(steps - 1, -1, -1):
            after, future = successors[step], 0.0
            if after != TERMINAL:
                future = values[after, axis] + gae_lambda * advantages[after, axis]
            advantages[step, axis] = rewards[step, axis] + discount * future - values[step, axis]
    return advantages[:steps]


@compiled
def critic_gradient(critic: Net, inputs: Floats, targets: Floats, minibatch: Integers) -> float:
    """Add the gradient of half the mean squared error, and return the sum of squared errors."""
    errors, share, squares = critic.errors[-1], FLOAT(1 / len(minibatch)), FLOAT(0)
    for first in range(0, len(minibatch), CHUNK):
        samples = minibatch[first : first + CHUNK]
        values = forward(critic, inputs, samples)
        for axis in range(targets.shape[1]):
            for column in range(len(samples)):
                error = values[axis, column] - targets[np.uint64(samples[column]), axis]
                errors[axis, column] = share * error
                squares += error * error
        backward(critic, len(samples))
    return float(squares)


@compiled
def actor_gradient(
    actor: Net,
    distribution: Distribution,
    surrogate: Surrogate,
    inputs: Floats,
    actions: Floats,
    old_log_probabilities: Floats,
    advantages: Floats,
    minibatch: Integers,
) -> float:
    """Add the gradient of −mean(min(r·A, bound(r)·A) + entropy bonus), where r is how much
    likelier an action has become. Return the summed estimate of the KL divergence."""
    axes, share, divergence = advantages.shape[1], 1 / len(minibatch), 0.0
    new, pull = np.empty((axes, CHUNK), FLOAT), np.empty((axes, CHUNK), FLOAT)
    for first in range(0, len(minibatch), CHUNK):
        samples = minibatch[first : first + CHUNK]
        outputs = forward(actor, inputs, samples)
        log_probability(distribution, outputs, actions, samples, new)
        for axis in range(axes):
            for column in range(len(samples)):
                sample = np.uint64(samples[column])
                log_ratio = min(new[axis, column] - old_log_probabilities[sample, axis], FLOAT(10))
                ratio, advantage = np.exp(log_ratio), advantages[sample, axis]
                pull[axis, column] = share * advantage * ratio * _slope(surrogate, ratio, advantage)
                divergence += ratio - 1 - log_ratio
        bonus = share * surrogate.entropy
        differentiate(distribution, outputs, actions, samples, pull, bonus, actor.errors[-1])
        backward(actor, len(samples))
    return divergence


@compiled
def _slope(surrogate: Surrogate, ratio: float, advantage: float) -> float:
    """The derivative by the ratio of whichever is worse: the ratio, or the bounded ratio."""
    if surrogate.tanh:
        bent = math.tanh(surrogate.slope * (ratio - 1))
        if (1 + surrogate.clip * bent - ratio) * advantage < 0:
            return surrogate.clip * surrogate.slope * (1 - bent * bent)
        return 1.0
    gained = ratio - 1 if advantage > 0 else 1 - ratio
    return 0.0 if gained > surrogate.clip else 1.0
