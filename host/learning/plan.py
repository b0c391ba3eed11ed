"""A learner's behaviour in the forms that drive a rig: weights for the board, or a host's pilot."""

import pickle
from dataclasses import dataclass, replace

import numpy as np

from rl2mcu.codegen.export import Export
from rl2mcu.codegen.graph import Graph
from rl2mcu.codegen.importers import load_actor
from rl2mcu.errors import InputError
from rl2mcu.host.link.conversation import Identity
from rl2mcu.host.link.ticks import Tick
from rl2mcu.host.link.weights import export_for
from rl2mcu.policy import Choice, Features, Network, Policy
from rl2mcu.rig import Rig, bounds
from rl2mcu.trainer.features import command, first_state, next_state, observe
from rl2mcu.trainer.rig_learner import Behaviour
from rl2mcu.trainer.task import Task
from rl2mcu.trainer.world import World


@dataclass(frozen=True)
class Plan:
    behaviour: Behaviour
    graph: Graph
    """From features to commands."""
    blob: bytes | None
    """For the board's code, if the board is to run it."""


def make_plan(behaviour: Behaviour, code: Export | None) -> Plan:
    actor = load_actor(behaviour.policy)
    return Plan(behaviour, actor.graph, code.with_actor(actor).blob if code else None)


def renewed(plan: Plan, behaviour: Behaviour, code: Export | None) -> Plan:
    """A learner may keep its weights for many episodes, and quantising them is slow."""
    if pickle.dumps(behaviour.policy.actor) == pickle.dumps(plan.behaviour.policy.actor):
        return replace(plan, behaviour=behaviour)
    return make_plan(behaviour, code)


def code_on_board(identity: Identity, policy: Policy) -> Export | None:
    """An export that makes weights for the board's code from any policy of this one's shape.

    The board's arithmetic suited the weights that were flashed, and may be coarse for others. It
    is used all the same: tests on the rig judge a policy as the board really computes it.
    """
    if not identity.takes_uploads:
        return None
    if isinstance(policy.actor, Network):  # with no output, it meets the tolerance in any
        *hidden, last = policy.actor.layers
        silent = replace(last, weight=0 * last.weight, bias=0 * last.bias)
        policy = replace(policy, actor=replace(policy.actor, layers=(*hidden, silent)))
    try:
        return export_for(identity, load_actor(policy))
    except InputError:
        return None


def draw_targets(task: Task, random: np.random.Generator) -> dict[str, float]:
    """As an episode in simulation would."""
    if not task.targets:
        return {}
    start = World(task).start(task.parameters, True, {}, random.random)
    return {s.name: min(max(float(start[s.name]), s.low), s.high) for s in task.targets}


class Senses:
    """The features of each tick of an episode, their filters fed with what was really applied."""

    def __init__(self, rig: Rig, features: Features) -> None:
        self._features, self._bounds = features, bounds(rig.inputs)
        self._inputs: list[float] = []
        self._state: list[float] = []

    def __call__(self, tick: Tick) -> list[float]:
        features, (low, high) = self._features, self._bounds
        before, self._inputs = self._inputs, tick.readings[: len(low)].clip(low, high).tolist()
        if before:
            self._state = next_state(features, self._state, before, tick.applied.tolist())
        else:
            self._state = first_state(features, self._inputs)
        return observe(features, self._state, self._inputs)


class Pilot:
    """Answers the ticks of one episode as the board would."""

    def __init__(self, plan: Plan, seed: int) -> None:
        (policy, self._exploration), self._graph = plan.behaviour, plan.graph
        self._head, self._senses = policy.head, Senses(policy.rig, policy.features)
        self._random = np.random.default_rng(seed)
        self._noise = np.zeros(len(policy.rig.outputs))
        self._choice: int | None = None
        self._ticks = 0

    def __call__(self, tick: Tick) -> list[float]:
        seen = self._senses(tick)
        if self._ticks % self._exploration.hold == 0:
            self._draw()
        self._ticks += 1
        if self._choice is not None:
            return command(self._head, [self._choice], seen)
        commands = self._graph.evaluate([seen])[self._graph.output][0]
        return list(commands + self._noise)

    def _draw(self) -> None:
        random, exploration = self._random, self._exploration
        self._noise = np.dot(exploration.spread, random.standard_normal(len(self._noise)))
        if isinstance(self._head, Choice):
            at_random = random.random() < exploration.epsilon
            self._choice = int(random.integers(len(self._head.commands))) if at_random else None
