"""The slow half of a lesson: it feeds the learner, keeps the best policy, and saves the run."""

import json
import math
import time
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from rl2mcu.errors import InputError
from rl2mcu.firmware.protocol import Mode
from rl2mcu.host.learning.attempt import LIMITS, Attempt, recordings
from rl2mcu.host.learning.plan import Plan, code_on_board, make_plan, renewed
from rl2mcu.host.learning.screening import screen
from rl2mcu.host.link.conversation import Identity
from rl2mcu.host.link.log import read_stretches
from rl2mcu.policy import Policy
from rl2mcu.policy_file import from_onnx, to_onnx
from rl2mcu.trainer.course import Course
from rl2mcu.trainer.rig_learner import Behaviour, Exploration, LessonSettings
from rl2mcu.trainer.run import State

USUAL_SECONDS = 600.0
LONGEST_STUDY = 30.0
"""Seconds of rig time. A learner that falls further behind does less, instead of ever later."""
SECONDS_BETWEEN_SAVES = 1.0


@dataclass(frozen=True, order=True)
class Score:
    """Of a test. Staying within the rig's limits for longer counts before any reward."""

    seconds: float
    reward: float
    """The mean for a tick."""


class Episode(NamedTuple):
    seconds: float
    reward: float
    test: bool
    fell: bool
    rig_seconds: float
    """Of the lesson, when it ended."""


@dataclass(frozen=True)
class Briefing:
    """How things stand as a lesson begins or is resumed."""

    seconds: float
    test_seconds: float
    rig_seconds: float
    on: Mode


@dataclass(frozen=True)
class News:
    latest: Plan
    best: Plan
    best_score: Score | None
    """None until it has been tested."""
    first_score: Score | None
    """Of the policy that the lesson began with."""
    episodes: list[Episode]
    """Those that no earlier news told of."""


def log_path(course: Course) -> Path:
    return course.run.folder / "rig.csv"


class Tutor:
    def __init__(
        self, course: Course, identity: Identity, on: Mode | None, seconds: float | None
    ) -> None:
        self._task, self._run = course.task, course.run
        self._learner = course.rig_learner()
        untaught = self._learner.behaviour().policy
        screen(self._task, untaught)
        self._code = None if on is Mode.HOST else code_on_board(identity, untaught)
        if on is Mode.BOARD and not self._code:
            problem = (
                "the board's code is for a policy of another shape: flash the one to learn from"
                if identity.takes_uploads
                else "this board has no room to be sent new weights: use a larger one"
            )
            raise InputError(f"{problem}, or learn with --on host")

        self._best = self._plan_to_test(untaught)
        self._best_score: Score | None = None
        self._first_score: Score | None = None
        self._seconds, self._test_seconds, self._rig_seconds = USUAL_SECONDS, 0.0, 0.0
        self._ticks = self._told = 0
        self._sound = True
        if self._run.state:
            self._restore(self._run.state, log_path(course))
        self._allow(seconds or self._seconds)
        self._latest = make_plan(self._learner.behaviour(), self._code)
        course.keep_start()
        self.save()

    def brief(self) -> tuple[Briefing, News]:
        on = Mode.BOARD if self._code else Mode.HOST
        return Briefing(self._seconds, self._test_seconds, self._rig_seconds, on), self._news()

    def study(self, attempts: list[Attempt]) -> News:
        began, before, self._sound = time.perf_counter(), self._rig_seconds, False
        rows = [self._take_in(attempt) for attempt in attempts]
        passed = min(self._rig_seconds - before, LONGEST_STUDY)
        metrics = self._learner.learn(passed, min(self._rig_seconds / self._seconds, 1.0))
        self._latest = renewed(self._latest, self._learner.behaviour(), self._code)
        self._run.seconds += time.perf_counter() - began
        self._run.metrics += [{**metrics, **row, "seconds": self._run.seconds} for row in rows]
        self._sound = True
        if time.monotonic() >= self._save_at:
            self.save()
        return self._news()

    def save(self) -> None:
        """Not a learner that diverged, or was interrupted in mid-update."""
        if self._sound:
            self._run.save(self)
        self._save_at = time.monotonic() + SECONDS_BETWEEN_SAVES

    def policy(self) -> Policy:
        return self._best.behaviour.policy

    def state(self) -> State:
        place = [self._seconds, self._test_seconds, self._rig_seconds, self._ticks]
        scores = self._first_score, self._best_score
        return {
            **{f"learner.{name}": array for name, array in self._learner.state().items()},
            "lesson": np.array(
                json.dumps([*place, *(score and astuple(score) for score in scores)])
            ),
            "best": np.frombuffer(to_onnx(self.policy()).SerializeToString(), np.uint8),
        }

    def _restore(self, state: State, log: Path) -> None:
        *place, first, best = json.loads(state["lesson"].item())
        self._seconds, self._test_seconds, self._rig_seconds, self._ticks = place
        self._first_score, self._best_score = (score and Score(*score) for score in (first, best))
        self._best = self._plan_to_test(from_onnx(onnx.load_from_string(state["best"].tobytes())))
        self._learner.restore({name.removeprefix("learner."): a for name, a in state.items()})

        has_rows = log.exists() and log.read_bytes().count(b"\n") > 1
        logged = recordings(self._task, read_stretches(log, self._task.rig) if has_rows else [])
        for recording in logged:
            self._learner.remember(recording, None)
        unsaved = max(0, sum(len(recording.commands) for recording in logged) - self._ticks)
        self._ticks += unsaved
        self._rig_seconds += unsaved * self._task.rig.period

    def _allow(self, seconds: float) -> None:
        wanted = min(self._task.settings("lesson", LessonSettings).test_seconds, seconds / 6)
        if wanted > self._test_seconds:  # tests of two lengths cannot be compared
            self._test_seconds, self._best_score = wanted, None
        self._seconds = seconds

    def _take_in(self, attempt: Attempt) -> dict[str, float]:
        earned, own = 0.0, attempt.whole and not attempt.test
        for index, recording in enumerate(recordings(self._task, attempt.stretches)):
            self._learner.remember(recording, attempt.behaviour if own and not index else None)
            earned += float(recording.rewards.sum())
        self._ticks += attempt.ticks
        self._rig_seconds = attempt.rig_seconds
        reward = earned / attempt.ticks if attempt.ticks else math.nan
        tested = attempt.test and attempt.completed
        if tested:
            seconds = round(attempt.ticks * self._task.rig.period, 9)
            self._judge(attempt.behaviour.policy, Score(seconds, reward))
        return {
            "steps": self._ticks // self._task.hold,
            "rig_seconds": self._rig_seconds,
            "reward": reward,
            "episode_return": earned / self._task.hold,
            "episode_length": attempt.ticks / self._task.hold,
            "test": int(tested),
            "fell": int(attempt.ending in LIMITS),
        }

    def _judge(self, policy: Policy, score: Score) -> None:
        """While the best has no score, the lesson tests nothing else."""
        self._first_score = self._first_score or score
        if self._best_score is None or score > self._best_score:
            self._best, self._best_score = self._plan_to_test(policy), score
            self._save_at = 0.0

    def _plan_to_test(self, policy: Policy) -> Plan:
        return make_plan(Behaviour(policy, Exploration()), self._code)

    def _news(self) -> News:
        rows, self._told = self._run.metrics[self._told :], len(self._run.metrics)
        step = self._task.hold * self._task.rig.period
        episodes = [
            Episode(
                row["episode_length"] * step,
                row["reward"],
                bool(row["test"]),
                bool(row["fell"]),
                row["rig_seconds"],
            )
            for row in rows
        ]
        return News(self._latest, self._best, self._best_score, self._first_score, episodes)
