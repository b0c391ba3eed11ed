"""Whether a student does as well as the original, on runs that both are given."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cache
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from rl2mcu.controller import Controller
from rl2mcu.errors import InputError
from rl2mcu.rig import Floats, Rig, bounds
from rl2mcu.trainer.evaluation import trial_for
from rl2mcu.trainer.evaluation.baselines import Idle
from rl2mcu.trainer.evaluation.gym import play
from rl2mcu.trainer.evaluation.trial import RUNS, Figure, PlantTrial
from rl2mcu.trainer.shrinking.lessons import Visit, Witness, played
from rl2mcu.trainer.simulation import REWARD
from rl2mcu.trainer.task import Task

Returns = NDArray[np.float64]

LOSS = 0.03
"""Of the original's return, or of its lead over an idle rig if that is less."""
TELLING_RUNS = 100
"""A loss within two standard errors of a mean over so many runs is allowed too."""
HOPE = 0.7
"""Standard errors. A student that lags by more sits no more of a paper."""
SURE = 2
"""Standard errors by which a student must clear its mark to be confirmed."""
MOST_RUNS = 800
"""That a confirmation takes, where returns scatter so widely that fewer cannot tell."""
STRICTER = 0.5
"""The search allows this share of each loss, so that what it finds is seldom a lucky pass."""
CLOSE = 0.05
"""Of a command's span."""
FEWEST_ROWS = 100
GYM_WORK = 500_000
"""Steps times inputs in one paper. A simulator's step takes about 10 µs for each of its inputs."""


@dataclass(frozen=True)
class Marks:
    score: float
    original_score: float
    runs: int
    losses: list[str]
    """Each way in which it does worse than is allowed."""
    table: list[list[str]] = field(default_factory=list)
    """For each figure: a title, the original's, and the student's."""


class Exam(ABC):
    """Paper 0 is the search's. The others confirm, and hold none of its runs."""

    method: ClassVar[str] = (
        "The generated C was compared with the original in closed loop, on {runs:,} simulated "
        "episodes that the search did not see."
    )
    closed_loop: ClassVar[bool] = True
    is_quick = True
    """Whether the search's paper can afford TELLING_RUNS."""

    def __init__(self, original: Controller) -> None:
        self.original = original
        self.visits: list[Visit] = []
        """All that was seen on the search's paper."""
        self.spent = 0.0
        """The work so far, in units of about five seconds. It is counted, so a seed repeats."""

    @abstractmethod
    def sit(self, student: Controller, paper: int = 0) -> Marks: ...


def exam_for(task: Task, original: Controller, seed: int) -> Exam:
    return (GymExam if task.gym else PlantExam)(task, original, seed)


class GymExam(Exam):
    """Steps are dear, so the search's paper comes in parts, and a plain failure ends it early."""

    PARTS, FEWEST = 8, 4
    LONGER = 8

    def __init__(self, task: Task, original: Controller, seed: int) -> None:
        super().__init__(original)
        self._task, self._random = task, np.random.default_rng(seed)
        first = self._seeds(self.FEWEST)
        self._parts = [(first, self._returns(original, first, watched=True))]
        affordable = int(self.FEWEST / self.spent)
        self._episodes = min(max(affordable, self.FEWEST * self.PARTS // 2), RUNS)
        self.is_quick = self._episodes >= TELLING_RUNS
        self._confirming = max(self._episodes, TELLING_RUNS // 4)
        self._unseen = cache(self._unseen_part)
        self._idle = float(self._returns(Idle(task.rig), first).mean())
        size = max(self._episodes // self.PARTS, self.FEWEST)
        for _ in range(self._episodes // size - (size == self.FEWEST)):
            seeds = self._seeds(size)
            self._parts.append((seeds, self._returns(original, seeds, watched=True)))

    def sit(self, student: Controller, paper: int = 0) -> Marks:
        """Where the original earns the same in every episode, as by lasting it out, a slow drift
        would cost a student nothing. Then a few much longer episodes count too."""
        marks = self._confirmed(student, paper) if paper else self._searched(student)
        if marks.losses or np.ptp(np.concatenate([returns for _, returns in self._parts])):
            return marks
        seeds = self._seeds(max(self._episodes // self.LONGER, self.FEWEST))
        theirs = self._returns(self.original, seeds, times=self.LONGER)
        ours = self._returns(student, seeds, watched=not paper, times=self.LONGER)
        long = _by_return(ours, theirs, self._idle, _strictness(paper))
        when = f"{self.LONGER} times as long"
        marks.losses.extend(f"in episodes {when}, {loss}" for loss in long.losses)
        marks.table.append([f"In episodes {when}", *long.table[0][1:]])
        return marks

    def _searched(self, student: Controller) -> Marks:
        self._parts.append(self._parts.pop(0))  # so that students are seen from all the starts
        ours = theirs = np.zeros(0)
        for seeds, returns in self._parts:
            ours = np.append(ours, self._returns(student, seeds, watched=True))
            theirs = np.append(theirs, returns)
            if _room(ours, theirs, self._idle, STRICTER) < -HOPE * _standard_error(ours - theirs):
                break
        return _by_return(ours, theirs, self._idle, STRICTER)

    def _confirmed(self, student: Controller, paper: int) -> Marks:
        """Until it is sure to pass, or unlikely to become so. Fewer than TELLING_RUNS would miss a
        rare fall. Where runs are slow, the first students get few, as the next may be plainer."""
        most = min(max(TELLING_RUNS * 2 ** (paper - 1), 4 * self._episodes), MOST_RUNS)
        ours, theirs, spent = np.zeros(0), np.zeros(0), self.spent
        for part in range(math.ceil(most / self._confirming)):
            # Quick runs are new on each paper, so later students may learn from this one's slips.
            seeds, returns = self._unseen(paper * self.is_quick, part)
            ours = np.append(ours, self._returns(student, seeds, watched=self.is_quick))
            theirs = np.append(theirs, returns)
            room, doubt = _room(ours, theirs, self._idle), _standard_error(ours - theirs)
            is_sure = len(ours) >= TELLING_RUNS and room >= SURE * doubt
            if is_sure or room + HOPE * doubt < SURE * doubt * np.sqrt(len(ours) / most):
                break
        self.spent = spent  # which is the search's to spend
        return _by_return(ours, theirs, self._idle, sure=SURE)

    def _unseen_part(self, *_: int) -> tuple[list[int], Returns]:
        seeds = self._seeds(self._confirming)
        return seeds, self._returns(self.original, seeds)

    def _seeds(self, count: int) -> list[int]:
        """Training's are below 2³¹, and those of `evaluate` a little above."""
        return [int(seed) for seed in self._random.integers(2**32, 2**62, count)]

    def _returns(
        self, controller: Controller, seeds: list[int], watched: bool = False, times: int = 1
    ) -> Returns:
        witness = Witness(controller, self._task.rig)
        runs = play(self._task, witness, seeds, times)
        self.visits += witness.visits(runs.within) if watched else []
        self.spent += int(runs.within.sum()) * len(self._task.rig.inputs) / GYM_WORK
        return np.asarray(runs[REWARD].sum(axis=0, dtype=float))


@dataclass(frozen=True)
class _Record:
    figures: dict[str, float]
    returns: Returns | None


class PlantExam(Exam):
    """The trial of `evaluate`. A goal is judged by that alone, and any other task by return too."""

    def __init__(self, task: Task, original: Controller, seed: int) -> None:
        super().__init__(original)
        self._task, self._seed = task, seed
        self._original = cache(lambda paper: self._record(original, paper))
        self._idle = cache(lambda paper: self._trial(paper).episodes(Idle(task.rig)).returns.mean())
        self._passes = cache(self._original_passes)
        self._held = cache(lambda paper: self._trial(paper).constraints(original))
        self._original(0)

    def sit(self, student: Controller, paper: int = 0) -> Marks:
        trial, ours, theirs = (
            self._trial(paper),
            self._record(student, paper),
            self._original(paper),
        )
        if ours.returns is None or theirs.returns is None:
            marks = Marks(ours.figures[trial.share], theirs.figures[trial.share], RUNS, [])
        else:
            idle, sure = self._idle(paper), SURE * bool(paper)
            marks = _by_return(ours.returns, theirs.returns, idle, _strictness(paper), sure)
        for key, figure in trial.shown.items():
            new, old = ours.figures[key], theirs.figures[key]
            before, after = map(figure.form.format, (old, new))
            marks.table.extend([[figure.title, before, after]] * (key != "return"))
            if _is_worse(figure, new, old, _strictness(paper)):
                marks.losses.append(f"its figure for {figure.title!r} is {after}, against {before}")
        if paper or not marks.losses:  # the search needs only one reason
            marks.losses.extend(self._failures(student, ours.figures, paper))
        return marks

    def _failures(self, student: Controller, figures: dict[str, float], paper: int) -> list[str]:
        if self._passes(paper):
            return self._trial(paper).failures(student, figures)
        verdicts = zip(self._held(paper), self._trial(paper).constraints(student), strict=True)
        return [
            f"it breaks the constraint {new.axis}, {new.name}, which the original holds"
            for old, new in verdicts
            if old.held and not new.held
        ]

    def _original_passes(self, paper: int) -> bool:
        return not self._trial(paper).failures(self.original, self._original(paper).figures)

    def _trial(self, paper: int) -> PlantTrial:
        trial = trial_for(self._task, 1000 * (self._seed + 1) + paper)
        assert isinstance(trial, PlantTrial)
        return trial

    def _record(self, controller: Controller, paper: int) -> _Record:
        trial, witness = self._trial(paper), Witness(controller, self._task.rig)
        figures = trial.figures(witness)
        returns = None if self._task.goal.aims else trial.episodes(witness).returns
        self.visits += [] if paper else witness.visits()
        self.spent += 0.15
        return _Record(figures, returns)


class RecordedExam(Exam):
    """No loop is closed: it compares the commands for recorded observations."""

    method = (
        "The generated C was compared with the original on {runs:,} recorded observations that the "
        "search did not see. That is all that was checked: it may still do worse in closed loop."
    )
    closed_loop = False
    BLOCKS, COPIES, HOLD = 10, 8, 10

    def __init__(self, rig: Rig, original: Controller, rows: Floats, seed: int) -> None:
        """Of each five blocks of rows, three are learned from and two kept for the papers."""
        super().__init__(original)
        if len(rows) < FEWEST_ROWS:
            raise InputError(
                f"{len(rows)} observations are too few to learn from: "
                f"record at least {FEWEST_ROWS}, and better thousands"
            )
        self._rig = rig
        random, ticks = np.random.default_rng(seed), min(len(rows) // self.BLOCKS, 200)
        # An input that stood still, as a target may, takes steps all over its range.
        steps = random.uniform(*bounds(rig.inputs), rows.shape).repeat(self.HOLD, 0)[: len(rows)]
        rows = np.where(np.ptp(rows, axis=0) <= 1e-5 * abs(rows[0]), steps, rows).astype(np.float32)
        blocks = rows[: len(rows) // ticks * ticks].reshape(-1, ticks, rows.shape[1]).swapaxes(0, 1)
        kind = np.arange(blocks.shape[1]) % 5
        self._papers = blocks[:, kind == 1], blocks[:, kind == 3]
        self._allowed = CLOSE * _spans(played(original, blocks))
        learned, spans = blocks[:, kind % 2 == 0], _spans(blocks)
        for spread in np.linspace(0, 0.1, self.COPIES):  # the states nearby count too
            moved = random.normal(0, spread * spans, learned.shape)
            witness = Witness(original, rig)
            played(witness, (learned + moved).astype(np.float32))
            self.visits += witness.visits()

    def sit(self, student: Controller, paper: int = 0) -> Marks:
        """Commands far from the usual one count apart too, as a rare one may be a brake."""
        readings = self._papers[paper > 0]
        ours, theirs = played(student, readings), played(self.original, readings)
        errors, far = abs(ours - theirs), abs(theirs - np.median(theirs, axis=(0, 1)))
        close = errors <= np.maximum(self._allowed, CLOSE * far)
        unusual = far > self._allowed
        missed = (unusual & ~close).sum(axis=(0, 1)) / unusual.sum(axis=(0, 1)).clip(1)
        shares = {
            "Actions that match": (float(close.all(axis=2).mean()), LOSS),
            "Unusual ones that match": (1 - float(missed.max()), 3 * LOSS),
        }
        losses = [
            f"{title.lower()} are {share:.1%}, and must be {needed:.1%}"
            for title, (share, loss) in shares.items()
            if not share >= (needed := 1 - loss * _strictness(paper))
        ]
        table = [[title, "", f"{share:.1%}"] for title, (share, _) in shares.items()]
        worst = zip(self._rig.outputs, self._allowed, errors.max(axis=(0, 1)), strict=True)
        table += [
            [f"Largest error of {s.name}", "", f"{x:.2g} (limit {a:.2g})"] for s, a, x in worst
        ]
        self.spent += 0.05
        return Marks(shares["Actions that match"][0], 1.0, errors[..., 0].size, losses, table)


def _spans(values: Floats) -> Floats:
    """Of each signal's distinct values, less a twentieth at each end, which may be glitches."""
    columns = values.reshape(-1, values.shape[-1]).T
    ends = (np.quantile(np.unique(x), [0.05, 0.95], method="nearest") for x in columns)
    return np.array([high - low or 0.02 * (abs(low) or 1) for low, high in ends], np.float32)


def _room(ours: Returns, theirs: Returns, idle: float, strictness: float = 1) -> float:
    """By how much a mean return is above the least that is allowed."""
    old = theirs.mean()
    luck = 2 * min((ours - theirs).std(ddof=1), theirs.std(ddof=1)) / np.sqrt(TELLING_RUNS)
    return float(ours.mean() - old + strictness * max(LOSS * min(abs(old), abs(old - idle)), luck))


def _by_return(
    ours: Returns, theirs: Returns, idle: float, strictness: float = 1, sure: float = 0
) -> Marks:
    new, old, room = float(ours.mean()), float(theirs.mean()), _room(ours, theirs, idle, strictness)
    loss = f"its mean return is {new:.4g}, against {old:.4g}"
    if room >= 0:
        loss += f", and {len(ours)} runs that scatter so widely cannot rule out a larger loss"
    losses = [loss] * (not room >= sure * _standard_error(ours - theirs))
    shown = (f"{x.mean():.4g} ± {_standard_error(x):.2g}" for x in (theirs, ours))
    return Marks(new, old, len(ours), losses, [["Mean return", *shown]])


def _strictness(paper: int) -> float:
    return 1 if paper else STRICTER


def _standard_error(values: Returns) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values)))


def _is_worse(figure: Figure, new: float, old: float, strictness: float) -> bool:
    if figure.is_share:
        luck = max(2 * np.sqrt(old * (1 - old) / RUNS), 2.1 / RUNS)  # and so at least two runs
        return not new >= old - strictness * luck
    if figure.may_grow:
        share, amount = figure.may_grow
        return np.isfinite(old) and not new <= old + strictness * (share * old + amount)
    return False
