"""Fit a task's plant to what a rig recorded, learn what its equations miss, and judge both."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from rl2mcu.errors import InputError
from rl2mcu.trainer.ensemble import Keys, learn_plant
from rl2mcu.trainer.identification.estimates import Estimate, tables
from rl2mcu.trainer.identification.judge import Judgement, hold_back, judge
from rl2mcu.trainer.identification.search import Search, having
from rl2mcu.trainer.identification.windows import Array, LoggedRun
from rl2mcu.trainer.task import Task
from rl2mcu.trainer.task.declaration import LONGEST_DELAY
from rl2mcu.trainer.task.files import extended

BETTER, BETTER_IN_ALL, FAR_BETTER = 0.8, 0.67, 0.5
"""Shares of the equations' error, that a rival must come below."""
EXACT, CLOSE = 0.999, 0.99
"""Shares of the motion: where nothing is left to learn, and where no fitted value is bent."""
UNEXPLAINED = "the plant does not explain these logs: check its equations, and all signs and units"
UNLEARNED = "no learned plant explains these logs: record more motion, or write equations"
TOO_LITTLE = (
    "these logs move too little to fit one part and check another: record more, or give --check"
)


@dataclass(frozen=True)
class Identification:
    changes: Keys
    """What makes the fitted task of the task: `parameters`, `ranges`, and perhaps `learned`."""
    judgement: Judgement
    """Of that task, on data that were not fitted."""
    equations: Judgement | None
    """Likewise of its equations alone, if it has any."""
    fitted: dict[str, Estimate] = field(default_factory=dict)
    undetermined: dict[str, float] = field(default_factory=dict)
    """Taken to have these values: the data say little of them, or only in ratio to another."""
    errors: Array | None = None
    """RMS of the equations on what they were fitted to, for each measured signal."""
    fault: str | None = None
    """Of the rig or its logs, which no plant should hide."""
    is_too_short: bool = False
    """The equations fit the whole logs, and miss the part held back only for want of it."""

    @property
    def doubt(self) -> str | None:
        """Why the fit must not be used, and what to do."""
        if self.fault:
            return self.fault
        if not self.judgement.moves.any() or (self.is_too_short and not self.judgement.is_usable):
            return TOO_LITTLE
        if not self.judgement.is_usable:
            return UNEXPLAINED if self.equations else UNLEARNED
        return None

    @property
    def equations_suffice(self) -> bool:
        suffice = self.is_too_short or (self.equations and self.equations.suffices)
        return bool(suffice and "learned" not in self.changes)

    @property
    def delay(self) -> float:
        return float(self.changes.get("parameters", {}).get("delay", 0))

    def a_tick_sooner(self) -> "Identification":
        """For a rig whose logs added a tick to its delay."""

        def sooner(ticks: float) -> float:
            return max(round(ticks - 1, 3), 0.0)

        low, high = map(sooner, self.changes["ranges"]["delay"])
        delay = {"parameters": {"delay": sooner(self.delay)}, "ranges": {"delay": [low, high]}}
        fitted = dict(self.fitted)
        if was := fitted.get("delay"):
            fitted["delay"] = replace(was, value=sooner(was.value), training_range=(low, high))
        return replace(self, changes=extended(self.changes, delay), fitted=fitted)


def fit_plant(
    task: Task, runs: Sequence[LoggedRun], check: Sequence[LoggedRun] = ()
) -> Identification:
    """The equations alone. All of `runs` are fitted. Without `check`, a second fit leaves a part
    of them out, to be judged by."""
    return _Equations(task, runs, check).found


def identify_plant(
    task: Task, runs: Sequence[LoggedRun], check: Sequence[LoggedRun] = ()
) -> Identification:
    """The equations, and what they miss if that can be learned. `task` has learned nothing yet."""
    if not task.has_equations:
        rest, held = (runs, check) if check else hold_back(task, runs)
        changes = learn_plant(task, rest)
        judgement = judge(task.changed(changes), held)
        return Identification(changes if check else learn_plant(task, runs), judgement, None)

    fit = _Equations(task, runs, check)
    found, alone = fit.found, fit.found.judgement
    if found.fault or (found.is_too_short and not alone.is_fair) or alone.explains(EXACT):
        return found
    if not alone.is_fair and (name := _reversed_output(task, runs, check, alone)):
        return replace(
            found, fault=f"{name} seems to act backwards: check the signs of the signals"
        )

    # What the equations miss may have bent their values, and then the task's own are better.
    bases = [(found, fit.judged)] if alone.is_usable else []
    if not alone.explains(CLOSE):
        kept = {name: task.parameters[name] for name in task.plant.parameters}
        unfitted = Identification({}, alone, alone, undetermined=kept, errors=found.errors)
        delay = {"delay": found.fitted["delay"]}
        late = replace(unfitted, changes=tables(delay), fitted=delay)
        bases += [(base, task.changed(base.changes)) for base in (unfitted, late)]
    best, least = found, BETTER
    for base, judged in bases:
        with suppress(InputError):
            learned = learn_plant(judged, fit.rest)
            judgement = judge(judged.changed(learned), fit.held, alone.ticks)
            plain = alone if base is found else judge(judged, fit.held, alone.ticks)
            is_needed = not found.equations_suffice or judgement.ratio(alone) < FAR_BETTER
            is_needed |= bool((judgement.errors < BETTER_IN_ALL * alone.errors).all())
            if is_needed and judgement.ratio(alone) < least and judgement.ratio(plain) < BETTER:
                learned = learned if check else learn_plant(task.changed(base.changes), runs)
                best = replace(base, changes=base.changes | learned, judgement=judgement)
                least = BETTER * judgement.ratio(alone)
    return best


class _Equations:
    """`judged` is the task as fitted to `rest`, and knows nothing of `held`."""

    def __init__(self, task: Task, runs: Sequence[LoggedRun], check: Sequence[LoggedRun]) -> None:
        search = Search(task, runs)
        fitted = {
            unknown.name: Estimate.of(unknown, at, deviation, unknown.name in task.ranges)
            for (unknown, at), deviation in zip(
                search.fit.at.items(), search.deviations.tolist(), strict=True
            )
        }
        undetermined = {
            u.name: u.nominal for u in search.unknowns if not (u.name in fitted or u.is_suspected)
        }
        undetermined |= {name: e.value for name, e in fitted.items() if not e.deviation}
        whole = having(task, {name: estimate.value for name, estimate in fitted.items()})
        self.rest, self.held = (runs, check) if check else hold_back(whole, runs)
        self.judged = whole if check else having(task, search.values_from(self.rest))
        judgement, fault = judge(self.judged, self.held), None
        is_too_short = not (check or judgement.suffices) and (
            (search.fit.leaves_only_noise and search.fit.ticks >= 2 * judgement.ticks)
            or all(judge(whole, x, judgement.ticks).explains(CLOSE) for x in (self.held, runs))
        )
        if (delay := fitted["delay"].value) > LONGEST_DELAY + 0.5:
            fault = (
                f"the best fit's delay is {delay:.0f} ticks, and a task can have {LONGEST_DELAY}: "
                "check the equations and the log's timing, or give the task a longer period"
            )
        errors = search.fit.errors_rms
        self.found = Identification(
            tables(fitted), judgement, judgement, fitted, undetermined, errors, fault, is_too_short
        )


def _reversed_output(
    task: Task, runs: Sequence[LoggedRun], check: Sequence[LoggedRun], plain: Judgement
) -> str | None:
    """One that the equations explain far better with the other sign."""
    for column, signal in enumerate(task.rig.outputs):
        if signal.low < 0 < signal.high:
            signs = np.where(np.arange(len(task.rig.outputs)) == column, -1, 1).astype(np.float32)
            fit = _Equations(task, *([(y, u * signs) for y, u in logs] for logs in (runs, check)))
            judgement = judge(fit.judged, fit.held, plain.ticks)
            if judgement.suffices and judgement.ratio(plain) < FAR_BETTER:
                return signal.name
    return None
