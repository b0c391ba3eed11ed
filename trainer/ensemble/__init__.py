"""Learns from a rig's logs what its equations miss, or its whole plant if it has none."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from rl2mcu.errors import InputError
from rl2mcu.trainer.ensemble.smoother import PARTS, Array, LoggedRun, Smoother, noise_of
from rl2mcu.trainer.ensemble.structure import estimated, structure_of
from rl2mcu.trainer.ensemble.terms import Factors, candidates, sparse_fit, values_of
from rl2mcu.trainer.simulation import Simulation
from rl2mcu.trainer.task import Task
from rl2mcu.trainer.task.declaration import LONGEST_DELAY
from rl2mcu.trainer.task.learned import FORMAT_VERSION
from rl2mcu.trainer.tracing.values import Value

MEMBERS = 4
SHORTEST_RECORDING = 16
STRETCH, ENOUGH_TICKS = 5_000, 100_000
LEVELS = (0, 0, 1, 9, 9)
"""The highest of the terms in each pass. Plain ones first, while the states are still rough."""
REACH = {True: 2.0, False: 10.0}
"""How many times larger than any in the logs a correction may be, with equations and without."""
LARGEST = 2.0
"""The most that a plain term is expected to add, in usual changes of its state."""
GAIN_ERROR = 0.1

Keys = dict[str, Any]


def learn_plant(task: Task, recordings: Sequence[LoggedRun]) -> Keys:
    """The keys to change the task by: `learned`, and for a task with no equations the `parameters`
    and `ranges` of its delay and its sensors. Whatever the task had learned before is replaced."""
    task = task.changed({"without": ["learned"]}) if task.learned else task
    recordings = [run for run in _thinned(recordings) if len(run[1]) >= SHORTEST_RECORDING]
    if not any(
        np.ptp(sent, axis=0).any() or np.ptp(seen, axis=0).any() for seen, sent in recordings
    ):
        raise InputError("these logs show too little motion to learn from: record a longer run")
    learned: Keys = {"format": FORMAT_VERSION, "period": task.rig.period, "members": MEMBERS}
    learned |= {"states": [], "readings": [], "estimates": [], "corrections": []}
    if task.has_equations:
        fit = _Fit(task, recordings, _guesses(task, recordings))
        return {"learned": learned | {"corrections": fit.corrections()}}

    structure, guesses = structure_of(task, recordings)
    sensors = structure.pop("parameters")
    bare = task.changed({"learned": learned | structure})
    # The terms take in the lags and dead zones, so the task's guesses at them must go.
    stated = {*task.declared.parameters, *task.ranges}
    parameters = dict.fromkeys(stated & bare.imperfections.keys(), 0.0) | sensors
    ranges = {
        name: [value] * 2
        for name, value in parameters.items()
        if name in task.ranges and not name.endswith("_gain_error")
    }
    fit = _Fit(bare.changed({"parameters": parameters, "ranges": ranges}), recordings, guesses)
    learned |= structure | {"corrections": fit.corrections()}
    noise = noise_of(task, recordings)
    for signal in task.measured:
        if (
            own := noise[signal.name] ** 2 - signal.resolution**2 / 12
        ) > signal.resolution**2 / 100:
            parameters[f"{signal.name}_noise"] = _short(np.sqrt(own))
    for name, each in bare.imperfections.items():
        if each.kind == "gain_error" and name not in task.ranges:
            ranges[name] = [-GAIN_ERROR, GAIN_ERROR]
    room = max(np.ptp(task.ranges.get("delay", [0])) / 2, 0.5)
    parameters["delay"] = _short(fit.delay)
    ranges["delay"] = [_short(np.clip(fit.delay + x, 0, LONGEST_DELAY)) for x in (-room, room)]
    return {"learned": learned, "parameters": parameters, "ranges": ranges}


class _Fit:
    """Smooths the states under the terms so far, chooses terms for those states, and again."""

    def __init__(
        self, task: Task, recordings: Sequence[LoggedRun], guesses: Mapping[str, list[Array]]
    ) -> None:
        self._task, self._smoother = task, Smoother(task, recordings, guesses)
        self._terms: list[Factors] = []
        self._weights = np.zeros((0, len(self._smoother.driven)))
        self._observations = self._smoother.states[..., 0].size * len(task.measured)
        self.delay = task.parameters["delay"]
        self._delays = range(min(LONGEST_DELAY, len(self._smoother.states) // 2) + 1)

    def corrections(self) -> list[Keys]:
        with threadpool_limits(1):
            try:
                terms, members = self._members()
            except np.linalg.LinAlgError:
                raise InputError(
                    "no plant could be learned from these logs: check the signals' signs and units"
                ) from None
        smoother = self._smoother
        usual = self._usual()
        most = REACH[self._task.has_equations] * abs(self._kicks(smoother.now())).max(axis=(0, 1))
        return [
            {
                "state": name,
                "usual": _short(usual[column]),
                "most": _short(most[column]),
                "terms": [
                    {"factors": list(factors), "weights": [_short(w, 7) for w in weights]}
                    for factors, weights in zip(terms, members[..., column].T, strict=True)
                    if weights.any()
                ],
            }
            for column, name in enumerate(smoother.driven)
            if most[column] and usual[column]
        ]

    def _members(self) -> tuple[list[Factors], Array]:
        """Terms, and their weights [members, terms, driven]."""
        smoother, driven = self._smoother, len(self._smoother.driven)
        for index, level in enumerate(LEVELS):
            for _ in range(2 if index else 4):
                smoother.smooth(self._kicks)
            if not self._task.has_equations:
                self._find_delay()
            offered = {t: n for t, n in candidates(self._task, smoother).items() if n <= level}
            terms, levels = list(offered), np.repeat([*offered.values()], driven)
            normal = self._weighed(self._values(terms, smoother.now()))
            sizes = np.tile(LARGEST * self._usual(), len(terms))
            weights = sparse_fit(normal.sum(axis=0), sizes, levels, self._observations)
            used = (weights := weights.reshape(-1, driven)).any(axis=1)
            self._terms, self._weights = [terms[i] for i in np.flatnonzero(used)], weights[used]
        shares = np.random.default_rng(0).dirichlet(np.ones(PARTS), MEMBERS) * PARTS
        members = [
            sparse_fit(np.tensordot(share, normal, 1), sizes, levels, self._observations)
            for share in shares
        ]
        return terms, np.reshape(members, (MEMBERS, -1, driven))

    def _find_delay(self) -> None:
        """The one at which the outputs explain most, beside what the states alone do.

        The terms so far say how the outputs act. Until there are any, they act in proportion.
        """
        smoother, driven = self._smoother, len(self._smoother.driven)
        now = smoother.now()
        idle = now | {signal.name: signal.safe for signal in self._task.rig.outputs}
        own = [t for t, n in candidates(self._task, smoother).items() if not n] + self._terms
        fixed, resting = self._values([*dict.fromkeys(own)], idle), self._kicks(idle)
        effects = []
        for delay in self._delays:
            outputs = smoother.delayed(delay)
            effect = self._kicks(now | outputs) - resting
            effects.append(effect if effect.any() else np.stack([*outputs.values()], axis=-1))
        normal = self._weighed(np.concatenate([fixed, *effects], axis=-1)).sum(axis=0)
        known, each = 1 + driven * fixed.shape[-1], driven * effects[0].shape[-1]
        sizes = np.sqrt(np.diag(normal)) + 1e-150
        sizes[known:] = sizes[known:].max()
        normal = normal / sizes / sizes[:, None]
        left = (
            normal
            - normal[:, 1:known] @ np.linalg.pinv(normal[1:known, 1:known], 1e-10) @ normal[1:known]
        )

        def explained(delay: float) -> float:
            blend = np.kron(np.maximum(1 - abs(np.subtract(self._delays, delay)), 0), np.eye(each))
            cross = blend @ left[known:, 0]
            return float(cross @ np.linalg.pinv(blend @ left[known:, known:] @ blend.T) @ cross)

        whole = max(self._delays, key=explained)
        self.delay = max(
            np.clip(whole + np.linspace(-1, 1, 41), 0, self._delays[-1]), key=explained
        )
        self._delays = self._delays[: whole + 4]
        smoother.outputs = smoother.delayed(self.delay)

    def _usual(self) -> Array:
        return np.asarray(np.sqrt(np.mean(self._smoother.changes**2, axis=0)))

    def _weighed(self, causes: Array) -> Array:
        """Each cause may act on each driven state."""
        driven = len(self._smoother.driven)
        targets = np.tile(np.arange(driven), causes.shape[-1])
        return self._smoother.weighed(self._kicks, np.repeat(causes, driven, axis=-1), targets)

    def _values(self, terms: list[Factors], now: Mapping[str, Value]) -> Array:
        return values_of(terms, now, np.shape(now[self._task.states[0]]))

    def _kicks(self, now: Mapping[str, Value]) -> Array:
        return self._values(self._terms, now) @ self._weights


def _thinned(recordings: Sequence[LoggedRun]) -> Sequence[LoggedRun]:
    """Of very long logs, evenly spaced stretches. The smoother would take fewer still."""
    if (stride := sum(len(sent) for _, sent in recordings) // ENOUGH_TICKS) < 2:
        return recordings
    return [
        (seen[first : first + STRETCH + 1], sent[first : first + STRETCH])
        for seen, sent in recordings
        for first in range(0, len(sent), STRETCH)
    ][::stride]


def _guesses(task: Task, recordings: Sequence[LoggedRun]) -> dict[str, list[Array]]:
    """What the readings tell of each state of the equations, or else where it starts."""
    rest, guesses = Simulation(task), dict[str, list[Array]]()
    turns = {s.name: s.high - s.low for s in task.measured if s.wraps}
    for seen, sent in recordings:
        known = estimated(task, seen, sent)
        for name in task.states:
            values = np.broadcast_to(known.get(name, rest[name][0]), len(seen)).astype(float)
            values = np.unwrap(values, period=turns[name]) if name in turns else values
            guesses.setdefault(name, []).append(values)
    return guesses


def _short(value: float, digits: int = 4) -> float:
    return float(f"{value:.{digits}g}")
