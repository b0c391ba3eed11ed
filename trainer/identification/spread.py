"""How far fits to different stretches of the logs differ, and so which unknowns the logs fix."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from rl2mcu.trainer.identification.fit import Fit
from rl2mcu.trainer.identification.unknowns import Term, Unknown
from rl2mcu.trainer.identification.windows import Array

STRETCHES = 8
PLAIN = 3.5
"""Deviations, beyond which a difference is no chance: Student's t for 99 % and those stretches."""
LOOSEST, UNSEEN = 0.1, 0.3
"""Deviations of a coordinate: below which the data fix it, and above which they hardly show it."""
TANGLED, WILDEST = 3, 0.5
"""A range is tangled if the others' doubt makes it so many times as wide, and if its end, with the
others unchanged, would miss this share of the rig's motion."""
MOST_ENTANGLED = 300
"""A change of several unknowns that shows so many times less than each alone is rounding."""


class Spread:
    def __init__(self, fit: Fit) -> None:
        self._at, self._coordinates, self._overlap = fit.at, fit.coordinates, fit.windows.overlap
        information, gradient = fit.evidence()
        count = min(STRETCHES, len(gradient))
        begins = np.arange(count) * len(gradient) // count
        self._parts, self._gradients = (np.add.reduceat(x, begins) for x in (information, gradient))
        total = self._parts.sum(axis=0)
        alone = np.sqrt(1 + np.abs(np.diag(total)))
        sizes, changes = np.linalg.eigh(total / np.outer(alone, alone))
        seen = alone[:, None] * changes * np.sqrt(sizes * (sizes > MOST_ENTANGLED**-2))
        self._information = seen @ seen.T
        self._effects = fit.missed * alone / np.sqrt(fit.cost())
        """Of a step of 1 in each coordinate, as a share of the motion."""

    def loose(self, ranged: Collection[str]) -> list[Unknown]:
        """In the order in which to hold them: suspects, then those with no range, then masses and
        their like, and of these the one that leaves the others firmest and nearest the task's."""

        def rank(unknown: Unknown) -> tuple[bool, bool, bool, float]:
            coordinates, deviations = self._without(unknown)
            distance = np.abs(coordinates).sum() + PLAIN * deviations.sum()
            is_term = isinstance(unknown, Term)
            return not unknown.is_suspected, unknown.name in ranged, is_term, distance

        deviations = zip(self._at, self._deviations(np.ones(len(self._at), bool)), strict=True)
        return sorted((unknown for unknown, x in deviations if x > LOOSEST), key=rank)

    def holding(self, unknown: Unknown) -> dict[Unknown, float]:
        """Where the others go if this one takes the task's value."""
        others = (other for other in self._at if other is not unknown)
        return dict(zip(others, self._without(unknown)[0].tolist(), strict=True))

    def price(self, unknown: Unknown) -> float:
        """Of holding it, in variances."""
        others = self.holding(unknown)
        moved = self._coordinates - [others.get(u, 0.0) for u in self._at]
        return float(moved @ self._information @ moved)

    def doubts(self, fits: Sequence[Array]) -> Array:
        """The deviation of each unknown that these fits have, which are the first. One fit alone
        is doubted only for its noise. It is 0 for an unknown that must be taken as known.

        Holding an unknown must not hide the doubt that it casts on the others, unless the data
        hardly show it. But training draws each on its own, and so would draw plants quite unlike
        the rig from wide ranges that are tangled together.
        """
        count, places = len(fits[0]), np.arange(len(self._at))
        free, moves = places < count, np.pad(fits, [(0, 0), (0, len(places) - count)])
        for index in places[count:]:
            wider = free | (places == index)
            if self._covariance(wider, prior=1e-3).diagonal()[-1] < UNSEEN**2:
                free = wider

        def among(free: NDArray[np.bool_]) -> Array:
            following = (moves * ~free) @ self._information[:, free] @ self._covariance(free)
            apart, doubts = np.ptp(moves[:, free] + following, axis=0), np.zeros(len(places))
            doubts[free] = np.hypot(self._deviations(free, len(fits) > 1), apart / 2)
            return doubts

        alone = sum(among(places == index) for index in places)
        while True:
            doubts = among(free)
            tangled = (doubts > TANGLED * alone) & (PLAIN * doubts * self._effects > WILDEST)
            tangled[0] = False  # the delay
            if not tangled[:count].any():
                return doubts[:count]
            held = free & (places >= count)
            free[np.argmax(doubts * (held if held.any() else tangled))] = False

    def _deviations(self, free: NDArray[np.bool_], by_stretches: bool = True) -> Array:
        """Stretches may agree by chance, and always do where the data say nothing."""
        least = self._covariance(free).diagonal() * self._overlap
        return np.sqrt(np.maximum(least, self._jackknife(free)) if by_stretches else least)

    def _jackknife(self, free: NDArray[np.bool_]) -> Array:
        """Variances. The fits with one stretch left out are each one of Newton's steps away."""
        parts = self._parts[:, free][..., free]
        others = parts.sum(axis=0) - parts + np.eye(free.sum())
        moves = np.linalg.solve(others, self._gradients[:, free, None])[..., 0]
        return np.asarray((len(parts) - 1) * moves.var(axis=0))

    def _covariance(self, free: NDArray[np.bool_], prior: float = 1.0) -> Array:
        information = self._information[free][:, free]
        return np.asarray(np.linalg.inv(information + prior * np.eye(free.sum())))

    def _without(self, unknown: Unknown) -> tuple[Array, Array]:
        free = np.array([other is not unknown for other in self._at])
        covariance = self._covariance(free)
        coordinates = covariance @ (self._information @ self._coordinates)[free]
        return coordinates, np.sqrt(np.abs(np.diag(covariance)))
