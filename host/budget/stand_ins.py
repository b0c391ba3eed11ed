"""Policies that are only there to be weighed: before training, or in place of a huge table."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from rl2mcu.errors import InputError, unknown
from rl2mcu.policy import Layer, Mixing, Network, Policy, Table
from rl2mcu.trainer.ppo.settings import PpoSettings
from rl2mcu.trainer.task import Task

CORNER_BINS = 3


def untrained(task: Task, algo: str | None) -> Policy:
    """A policy of the shape that `train --algo` would give."""
    makers = {"ppo": _ppo}
    algo = algo or "ppo"
    if algo not in makers:
        raise InputError(unknown("algorithm", algo, makers))
    return makers[algo](task)


def corner_of(policy: Policy, table: Table) -> Policy:
    """The first few bins of each feature, whose code is much like the whole table's."""
    cells = (slice(CORNER_BINS),) * len(table.edges)
    edges = tuple(edges[: CORNER_BINS - 1] for edges in table.edges)
    return replace(policy, actor=Table(edges, table.values[cells], table.visits[cells]))


def _ppo(task: Task) -> Policy:
    settings, features, head = task.settings("ppo", PpoSettings), task.features, task.head
    actions = head.matrix.shape[1] if isinstance(head, Mixing) else len(head.commands)
    widths, random = (len(features.names), *settings.hidden, actions), np.random.default_rng(0)
    layers = tuple(
        Layer(
            random.normal(0, inputs**-0.5, (rows, inputs)).astype(np.float32),
            np.zeros(rows, np.float32),
            settings.activation if number <= len(settings.hidden) else "linear",
        )
        for number, (inputs, rows) in enumerate(pairwise(widths), 1)
    )
    reach = np.maximum(np.abs(features.low), np.abs(features.high))
    return Policy(task.rig, features, Network(np.zeros_like(reach), 1 / reach, layers), head)
