"""Many logs put a command in the row of the readings that it answers, a row before ours do."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rl2mcu.rig import bounds
from rl2mcu.trainer.identification.windows import Array, LoggedRun
from rl2mcu.trainer.task import Task

MEMORY, MOST_TICKS = 6, 20_000
LEAST_DELAY = 0.9
"""With less, a command moves the readings in its row, and that looks just like answering them."""
TELLING, MOST = 0.6, 0.85
"""Shares: of what earlier rows leave unexplained of a command, and of the rows that count."""


def is_sent_in_its_row(task: Task, runs: Sequence[LoggedRun], delay: float) -> bool:
    """Only feedback shows it: no command can answer a reading that came after it was sent."""
    rows = [np.hstack([y[1 : MOST_TICKS + 1], u[:MOST_TICKS]]) for y, u in runs if len(u) > MEMORY]
    if delay < LEAST_DELAY or not rows:
        return False
    rows = rows[: 1 + np.searchsorted(np.cumsum([*map(len, rows)]), MOST_TICKS)]
    spans = np.vstack([sliding_window_view(x, MEMORY + 1, axis=0) for x in rows]).astype(float)
    readings, commands = np.hsplit(spans[..., -1], [len(task.rig.readings)])
    earlier = np.column_stack([spans[..., :-1].reshape(len(spans), -1), np.ones(len(spans))])
    low, high = bounds(task.rig.outputs)
    free = ((commands > low) & (commands < high)).all(axis=1)
    if free.sum() < 4 * earlier.shape[1]:
        return False
    sides = earlier[free], np.hstack([earlier, readings])[free]
    answers = (spans[free, -len(low) :, -1] != spans[free, -len(low) :, -2]).mean(axis=0) > 1 - MOST
    for sent in commands[free].T[answers]:  # a few steps are no feedback
        without, within = (_unexplained(sent, causes) for causes in sides)
        if within + 1e-3 * sent.std() < TELLING * without:
            return True
    return False


def _unexplained(values: Array, causes: Array) -> float:
    """In most rows. The rest may hold steps of a target that the log lacks."""
    kept = np.ones(len(values), bool)
    for _ in range(3):
        misses = np.abs(values - causes @ np.linalg.lstsq(causes[kept], values[kept])[0])
        kept = misses <= np.quantile(misses, MOST)
    return float(np.sqrt(np.mean(misses[kept] ** 2)))
