"""Policies that are only there to be weighed: before training, or in place of a huge table."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from rl2mcu.errors import InputError, unknown
from rl2mcu.policy import Activation, Layer, Mixing, Network, Policy, Table
from rl2mcu.trainer.ppo.settings import PpoSettings
from rl2mcu.trainer.q.settings import blank_policy
from rl2mcu.trainer.sac.settings import SacSettings
from rl2mcu.trainer.task import Task

ALGORITHMS = ("ppo", "sac", "q")
CORNER_BINS = 3


def untrained(task: Task, algo: str) -> Policy:
    """A policy of the shape that `train --algo` would give."""
    if algo not in ALGORITHMS:
        raise InputError(unknown("algorithm", algo, ALGORITHMS))
    if algo == "q":
        return blank_policy(task)
    ppo = task.settings("ppo", PpoSettings)
    own = task.settings("sac", SacSettings).hidden if algo == "sac" else None
    return _network(task, ppo.hidden if own is None else own, ppo.activation)


def corner_of(policy: Policy, table: Table) -> Policy:
    """The first few bins of each feature, whose code is much like the whole table's."""
    cells = (slice(CORNER_BINS),) * len(table.edges)
    edges = tuple(edges[: CORNER_BINS - 1] for edges in table.edges)
    return replace(policy, actor=Table(edges, table.values[cells], table.visits[cells]))


def _network(task: Task, hidden: tuple[int, ...], activation: Activation) -> Policy:
    features, head = task.features, task.head
    actions = head.matrix.shape[1] if isinstance(head, Mixing) else len(head.commands)
    widths, random = (len(features.names), *hidden, actions), np.random.default_rng(0)
    layers = tuple(
        Layer(
            random.normal(0, inputs**-0.5, (rows, inputs)).astype(np.float32),
            np.zeros(rows, np.float32),
            activation if number <= len(hidden) else "linear",
        )
        for number, (inputs, rows) in enumerate(pairwise(widths), 1)
    )
    reach = np.maximum(np.abs(features.low), np.abs(features.high))
    network = Network(np.zeros_like(reach), np.reciprocal(reach), layers)
    return Policy(task.rig, features, network, head)
