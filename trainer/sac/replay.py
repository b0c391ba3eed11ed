"""The steps that SAC remembers, each with the rewards of the next few already added up."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rl2mcu.rig import Floats
from rl2mcu.trainer.rig_learner import Recording


class Replay:
    """A row holds a situation, the command, the return, the discount on what follows, and the
    situation that follows. A situation is the features, then the last `memory` commands."""

    def __init__(
        self, features: int, outputs: int, memory: int, lookahead: int, discount: float, size: int
    ) -> None:
        self._memory, self._lookahead, self._discount = memory, lookahead, discount
        situation = features + memory * outputs
        self.widths = [situation, outputs, 1, 1, situation]
        self._rows = np.empty((size, sum(self.widths)), np.float32)
        self.added = 0

    @property
    def rows(self) -> Floats:
        return self._rows[: self.added]

    def add(self, steps: Recording) -> None:
        count, lookahead = len(steps.commands), self._lookahead
        padded = np.pad(steps.commands, [(self._memory, 0), (0, 0)])
        past = (padded[ago : ago + count + 1] for ago in range(self._memory))
        situations = np.hstack([steps.features, *past])

        rewards = np.pad(steps.rewards.sum(axis=1), (0, lookahead - 1))
        returns = sliding_window_view(rewards, lookahead) @ self._discount ** np.arange(lookahead)
        later = np.minimum(np.arange(count) + lookahead, count)
        discounts = self._discount ** (later - np.arange(count))
        if steps.fell:
            discounts[later == count] = 0
        parts = situations[:-1], steps.commands, returns, discounts, situations[later]
        self._rows[(self.added + np.arange(count)) % len(self._rows)] = np.column_stack(parts)
        self.added += count

    def refill(self, rows: Floats, added: int) -> None:
        self._rows[: len(rows)], self.added = rows, added
