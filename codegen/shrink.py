"""A policy within a number of bytes: the richest encoding that fits, or else a coarser grid."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from rl2mcu.codegen.actor import Actor
from rl2mcu.codegen.export import Export
from rl2mcu.codegen.fixed.table import table_bytes
from rl2mcu.codegen.graph import Array
from rl2mcu.codegen.importers.own_policy import import_policy
from rl2mcu.codegen.kernels.measure import can_run, measure
from rl2mcu.codegen.render import with_bench
from rl2mcu.controller import Controller
from rl2mcu.errors import CheckError, InputError
from rl2mcu.policy import Policy, Table

SCORE_LOSS = 0.01
"""The share of its closed-loop score that a table may lose to a coarser grid."""
_GRIDS_TRIED = 4
_EDGE_BYTES = 4

Make = Callable[..., Export]
Score = Callable[[Controller], float]


def policy_bytes(exported: Export) -> int:
    """The flash that `policy_step` and all it needs take, as linked for the CPU.

    Portable C, and AVR's where its tools are missing, is sized as for a Cortex-M0+.
    """
    cpu = exported.cpu if can_run(exported.cpu) else "cortex-m0plus"
    files = with_bench(exported.files, exported.name)
    actor = exported.actor
    return measure(files, cpu, np.zeros((1, actor.inputs)), actor.outputs).flash_bytes


def _most_bytes(exported: Export) -> int:
    """With a tenth more code, as other compilers and options may make."""
    size = policy_bytes(exported)
    return size + (size - exported.data_bytes) // 10


def export_within(
    max_bytes: int, actor: Actor, make: Make, encodings: Sequence[str | None], score: Score
) -> Export:
    """`make(actor, encoding=...)` exports. `encodings` run from the largest to the smallest.

    They all act alike, so only a coarser grid needs judging by `score`, where more is better.
    """
    if max_bytes <= 0:
        raise InputError(f"--max-bytes is {max_bytes}: give a number above 0")
    policy = actor.policy
    table = policy.actor if policy and isinstance(policy.actor, Table) else None
    for encoding in encodings:
        too_large = table and encoding and table_bytes(table.values.shape, encoding) > max_bytes
        if too_large and encoding != encodings[-1]:
            continue
        exported = make(actor, encoding=encoding)
        if (size := _most_bytes(exported)) <= max_bytes:
            return _noted(exported, f"The policy takes up to {size:,} of the {max_bytes:,} bytes.")
    over = f"the policy takes up to {size:,} bytes, {size - max_bytes:,} more than --max-bytes"
    if not (policy and table and exported.program):
        raise CheckError(f"{over}: allow more, raise --tolerance, or train a smaller network")
    smaller = _coarser_exports(max_bytes, size, exported, make, policy, table)
    return _best_of(smaller, score, actor, over)


def _coarser_exports(
    max_bytes: int, size: int, whole: Export, make: Make, policy: Policy, table: Table
) -> Iterator[tuple[Export, Table, int]]:
    encoding = whole.design.arithmetic.encoding

    def data_bytes(table: Table) -> int:
        return table_bytes(table.values.shape, encoding) + _EDGE_BYTES * sum(map(len, table.edges))

    room = max_bytes - (size - data_bytes(table))
    for coarser in coarsened(table):
        if data_bytes(coarser) <= room:
            actor = import_policy(replace(policy, actor=coarser), whole.actor.origin)
            exported = make(actor, encoding=encoding)
            if (size := _most_bytes(exported)) <= max_bytes:
                yield exported, coarser, size


def _best_of(
    candidates: Iterator[tuple[Export, Table, int]], score: Score, whole: Actor, over: str
) -> Export:
    tried = list(islice(candidates, _GRIDS_TRIED))
    if not tried:
        raise CheckError(f"{over}, and no grid is small enough: allow more")
    before, scores = score(whole.source), [score(each.controller()) for each, _, _ in tried]
    (exported, table, size), after = tried[int(np.argmax(scores))], max(scores)
    grid = "×".join(map(str, table.values.shape[:-1]))
    result = f"scores {after:.3g} in closed loop, against {before:.3g} for the whole table"
    if after < before - SCORE_LOSS * abs(before):
        raise CheckError(f"{over}, and the best grid that fits, {grid}, {result}: allow more")
    return _noted(
        exported,
        f"To take {size:,} bytes, the grid was merged down to {grid}. It {result}. "
        "The error is measured against the merged table.",
    )


def coarsened(table: Table) -> Iterator[Table]:
    """Ever smaller tables, each without the edge that mattered least for the cells it saves."""
    # A cell that learning never saw still counts for a little.
    weight = table.visits.astype(np.float64)[..., None] + 1e-3
    sums, edges = table.values * weight, list(table.edges)
    while any(map(len, edges)):
        costs = [_merging_costs(sums, axis) * (len(at) + 1) for axis, at in enumerate(edges)]
        axis = int(np.argmin([cost.min(initial=np.inf) for cost in costs]))
        edge = int(costs[axis].argmin())
        starts = np.delete(np.arange(len(edges[axis]) + 1), edge + 1)
        sums, weight = (np.add.reduceat(array, starts, axis) for array in (sums, weight))
        edges[axis] = np.delete(edges[axis], edge)
        values, visits = (sums / weight).astype(np.float32), weight[..., 0].astype(np.float32)
        yield Table(tuple(edges), values, visits)


def _merging_costs(sums: Array, axis: int) -> Array:
    """For each edge, the value lost if the cells on both sides must share one action."""
    rows = np.moveaxis(sums, axis, 0).reshape(sums.shape[axis], -1, sums.shape[-1])
    apart, together = rows.max(axis=2).sum(axis=1), (rows[:-1] + rows[1:]).max(axis=2).sum(axis=1)
    return np.asarray(apart[:-1] + apart[1:] - together)


def _noted(exported: Export, note: str) -> Export:
    return replace(exported, notes=(*exported.notes, note))
