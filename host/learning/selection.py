"""Which policy is the best, when any one test may have been lucky."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from rl2mcu.policy import Policy

FEWEST_TESTS = 2
USUAL_TESTS = 3
"""Between two policies that have both stayed within the limits, if there is time."""
CLEAR_MARGIN = 4
"""Lasting so many times as long as a policy that always fell is no luck."""
ALIKE = 0.05

Rehearsal = Callable[[Policy, Policy, float], Policy | None]
"""Tells which of two policies falls less often in so many seconds, if that is plain."""


@dataclass(frozen=True, order=True)
class Score:
    """Of a test. Staying within the rig's limits for longer counts before any reward."""

    seconds: float
    reward: float
    """The mean for a tick."""
    held: float | None = field(default=None, compare=False)
    """The share of its whole tests that ended at the goal, if the task has one."""


class PolicyTest(NamedTuple):
    """One test of a policy, divided where a short test would have ended."""

    planned: float
    seconds: float
    early: float
    late: float
    """Rewards, integrated over the seconds of each part."""
    held: float = math.nan
    """1 if it ended at the goal and 0 if not, for a whole test of a task that has one."""

    @property
    def survived(self) -> bool:
        return self.seconds >= self.planned


@dataclass
class Candidate:
    policy: Policy
    tests: list[PolicyTest] = field(default_factory=list)

    @property
    def has_survived(self) -> bool:
        return any(test.survived for test in self.tests)


@dataclass
class Selection:
    """A challenger is tested again before it replaces the best, and the best before it wins.

    Most luck is in how the rig is let go, so a repeated test may be only the `short` opening of a
    `whole` one.
    """

    whole: float
    short: float
    best: Candidate
    challenger: Candidate | None = None

    def due(self) -> tuple[Candidate, float] | None:
        """Who must be tested before the lesson goes on, and for how many seconds."""
        best, challenger = self.best, self.challenger
        if not challenger:
            is_known = best.has_survived or len(best.tests) >= FEWEST_TESTS
            return None if is_known else (best, self.whole)
        next_up = min(challenger, best, key=lambda candidate: len(candidate.tests))
        failed_late = any(not t.survived for t in self._long(best) + self._long(challenger))
        return next_up, self.short if self._long(next_up) and not failed_late else self.whole

    def enter(
        self, policy: Policy, test: PolicyTest, spare_seconds: float, steadier: Rehearsal
    ) -> None:
        """The test that was `due`, or else a new challenger's first."""
        if due := self.due():
            due[0].tests.append(test)
        else:
            self.challenger = Candidate(policy, [test])
        if not (challenger := self.challenger):
            return
        best, due = self.best, self.due()
        has_time = bool(due and due[1] <= spare_seconds)
        both_survived = challenger.has_survived and best.has_survived
        needed = USUAL_TESTS if both_survived and has_time else FEWEST_TESTS
        best_is_known, tested = len(best.tests) >= needed, len(challenger.tests)
        is_tie = all(test.survived for test in best.tests + challenger.tests)
        favoured = steadier(challenger.policy, best.policy, self.short) if is_tie else None
        if favoured is challenger.policy if favoured else self._leads(challenger):
            if best_is_known and tested >= needed:
                self.best, self.challenger = challenger, None
        elif tested < FEWEST_TESTS and not best.has_survived:
            return  # one fall may be bad luck, and nothing that lasts is at stake
        elif not has_time or (best_is_known and (tested > 1 or not challenger.has_survived)):
            self.challenger = None

    def conclude(self, cut_short: Candidate | None, untrained: bool) -> None:
        """The lesson is ended before its tests are. A rival still wins if it lasted too much longer
        than the best for luck to be the cause, or if it did any better than an `untrained` best.

        A test that was `cut_short` tells how long its policy lasts at least, and gives no score.
        """
        best, rival = self.best, self.challenger or cut_short
        if not (rival and best.tests):
            return
        lasted = min(test.seconds for test in rival.tests)
        margin = 1 if untrained else CLEAR_MARGIN
        wins = not best.has_survived and lasted > margin * max(t.seconds for t in best.tests)
        if untrained and not wins and rival is self.challenger:
            wins = self._leads(rival)
        elif untrained and not wins and lasted >= self.short:
            wins = rival.tests[0].early > fmean(test.early for test in best.tests)
        if wins:
            self.best, self.challenger = self.challenger or Candidate(rival.policy), None

    def score(self, candidate: Candidate) -> Score:
        """What a whole test gives on average, by all of its tests."""
        tests, long = candidate.tests, self._long(candidate)
        seconds = fmean(min(test.seconds, self.short) for test in tests)
        earned = fmean(test.early for test in tests)
        if long:
            share = fmean(test.seconds >= self.short for test in tests)
            seconds += share * fmean(test.seconds - self.short for test in long)
            earned += share * fmean(test.late for test in long)
        held = [test.held for test in tests if not math.isnan(test.held)]
        reward = earned / seconds if seconds else 0.0
        return Score(round(seconds, 6), reward, fmean(held) if held else None)

    def _leads(self, rival: Candidate) -> bool:
        """Between two that always fall at about the same time, only the reward tells."""
        new, old = self.score(rival), self.score(self.best)
        both_fall = not (rival.has_survived or self.best.has_survived)
        if both_fall and math.isclose(new.seconds, old.seconds, rel_tol=ALIKE):
            return new.reward > old.reward
        return new > old

    def _long(self, candidate: Candidate) -> list[PolicyTest]:
        return [t for t in candidate.tests if t.planned > self.short <= t.seconds]
