"""Find the smallest network that passes an exam.

Each learns what the original would do in the states that it and the others led to (DAgger).
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from rl2mcu.controller import FloatController
from rl2mcu.policy import Mixing, Policy
from rl2mcu.rig import bounds
from rl2mcu.trainer.shrinking.exams import LOSS, Exam, Marks
from rl2mcu.trainer.shrinking.lessons import Examples, Teacher
from rl2mcu.trainer.shrinking.student import Form, Student, gentle

Hidden = tuple[int, ...]

SHAPES: tuple[Hidden, ...] = (
    (),
    *((units,) for units in (2, 4, 8, 12, 16, 20, 24, 28, 32, 48)),
    *((units, units) for units in (4, 8, 12, 16, 24, 32, 48, 64)),
    *((8, 4), (12, 8), (16, 12), (24, 16)),
)
"""The kernels take four rows at a time."""
UNIT_COST = 8
"""A unit takes about as long as this many weights."""
ROUNDS = 5
RETRIES = (2, 1, 3)
"""Sizes so far below the smallest that passed get a fresh start, with all the examples since."""
STRIDE = 1.7
"""Where runs are slow, a size that was not confirmed is followed by one so many times as large."""
SATURATED, LEAD = 0.1, 2
"""If this share of the original's commands is at a limit, students also sit the exam gently, until
one manner is so many wins ahead."""
FITTING, EFFORT = 0.03, 5
"""Of a round and of a search, as `Exam.spent` counts. Past that it settles for what it has."""


@dataclass(frozen=True)
class Attempt:
    hidden: Hidden
    policy: Policy
    marks: Marks
    """On the search's paper."""


class Search:
    """Among networks of one form that have at most `most_weights`."""

    def __init__(
        self,
        exam: Exam,
        teacher: Teacher,
        form: Form,
        most_weights: int,
        seed: int,
        show: Callable[[float, str], None],
    ) -> None:
        self.form, self._exam, self._show = form, exam, show
        self.shapes = [x for x in sorted(SHAPES, key=self._cost) if form.weights(x) <= most_weights]
        """From the fastest to the slowest."""
        self.tried: dict[Hidden, Attempt] = {}
        """The best of each shape."""
        self._examples, self._learned = Examples(teacher, form.rig, form.features), 0
        self._random, self._before = np.random.default_rng(seed), exam.spent
        self._gentle_lead = 0 if self._may_be_gentle() else -LEAD

    def passing(self) -> Iterator[Attempt]:
        """The smallest that passes, and then larger ones in case it fails on another paper."""
        first = bisect_left(self.shapes, True, key=self._passes)
        steps = iter(RETRIES)
        while (step := next(steps, 0)) and self._has_time:
            if first >= step and self._passes(self.shapes[first - step]):
                first, steps = first - step, iter(RETRIES)
        least = 0.0
        for hidden in self.shapes[first:]:
            if (cost := self._cost(hidden)) < least:
                continue
            has_passed = hidden in self.tried and not self.tried[hidden].marks.losses
            if has_passed or self._passes(hidden):
                yield self.tried[hidden]
            if not (self._has_time and self._exam.is_quick):
                least = STRIDE * cost

    def attempt(self, hidden: Hidden) -> Attempt:
        layers = "-".join(map(str, self.form.widths(hidden)))
        self._show(min((self._exam.spent - self._before) / EFFORT, 1) * 0.9, f"trying {layers}")
        student = Student(self.form, hidden, self._all_examples(), self._random)
        for _ in range(ROUNDS if self._has_time else 2):
            new = self._sat(hidden, student.learn())
            self.tried[hidden] = max(self.tried.get(hidden, new), new, key=merit)
            self._all_examples()
            self._exam.spent += FITTING
            if not new.marks.losses:
                break
        return self.tried[hidden]

    def best_within(self, fits: Callable[[Policy], bool]) -> Attempt | None:
        """The one that does best of those that fit, after a try at the two largest."""
        count = bisect_left(self.shapes, True, key=lambda hidden: not fits(self.draft(hidden)))
        for hidden in self.shapes[:count][-2:]:
            if hidden not in self.tried:
                self.attempt(hidden)
        ranked = sorted(filter(None, map(self.tried.get, self.shapes[:count])), key=merit)
        return next((each for each in reversed(ranked) if fits(each.policy)), None)

    def draft(self, hidden: Hidden) -> Policy:
        """To be weighed."""
        if hidden in self.tried:
            return self.tried[hidden].policy
        return Student(self.form, hidden, self._all_examples(), self._random).learn()

    def _sat(self, hidden: Hidden, policy: Policy) -> Attempt:
        def sat(policy: Policy) -> Attempt:
            return Attempt(hidden, policy, self._exam.sit(FloatController(policy)))

        if abs(self._gentle_lead) >= LEAD:
            return sat(gentle(policy) if self._gentle_lead > 0 else policy)
        plain, other = sat(policy), sat(gentle(policy))
        wins = _gain(other) > _gain(plain) + LOSS * abs(plain.marks.original_score)
        self._gentle_lead += 1 if wins else -1
        return other if wins else plain

    def _may_be_gentle(self) -> bool:
        if not (
            self.form.is_free and self._exam.closed_loop and isinstance(self.form.head, Mixing)
        ):
            return False
        commands, (low, high) = self._all_examples().commands, bounds(self.form.rig.outputs)
        return bool(np.mean((commands <= low) | (commands >= high)) >= SATURATED)

    def _cost(self, hidden: Hidden) -> int:
        return self.form.weights(hidden) + UNIT_COST * sum(hidden)

    def _passes(self, hidden: Hidden) -> bool:
        return not self.attempt(hidden).marks.losses

    @property
    def _has_time(self) -> bool:
        return self._exam.spent - self._before < EFFORT

    def _all_examples(self) -> Examples:
        for visit in self._exam.visits[self._learned :]:
            self._examples.add(visit)
        self._learned = len(self._exam.visits)
        return self._examples


def merit(attempt: Attempt) -> tuple[bool, int, float]:
    return not attempt.marks.losses, attempt.marks.runs, _gain(attempt)


def _gain(attempt: Attempt) -> float:
    return attempt.marks.score - attempt.marks.original_score
