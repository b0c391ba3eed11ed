"""The slow half of a lesson: it feeds the learner, keeps the best policy, and saves the run."""

import json
import math
import time
from dataclasses import astuple, dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from rl2mcu.codegen.importers import load_actor
from rl2mcu.errors import InputError
from rl2mcu.firmware.protocol import Mode
from rl2mcu.host.control.weights import code_on_board
from rl2mcu.host.learning.deployment import Deployer, Deployment
from rl2mcu.host.learning.episode import EpisodeRecorder, own_and_rescued, sound_runs, trajectories
from rl2mcu.host.learning.safety.filter import Array, Thresholds
from rl2mcu.host.learning.safety.tuning import SafetyTuner
from rl2mcu.host.learning.schedule import PLANNED_EPISODES, Schedule, usual_seconds
from rl2mcu.host.learning.screening import screen
from rl2mcu.host.learning.selection import Candidate, PolicyTest, Score, Selection
from rl2mcu.host.link.conversation import Identity
from rl2mcu.host.link.readiness import LIMITS
from rl2mcu.host.recording.log import read_stretches
from rl2mcu.policy import Policy
from rl2mcu.policy_file import from_onnx, to_onnx
from rl2mcu.trainer.environment.recorded import earned
from rl2mcu.trainer.model.promise import meets_goal
from rl2mcu.trainer.training.config import RunConfig
from rl2mcu.trainer.training.rig_learner import (
    RESET_SECONDS,
    Behaviour,
    Exploration,
    LessonSettings,
    Plan,
    Planner,
    Step,
)
from rl2mcu.trainer.training.run import Snapshot

USUAL_TEST_SECONDS, USUAL_TEST_TICKS = 20.0, 40
"""A slow rig is given the longer of the two."""
LONGEST_UPDATE = 30.0
"""Seconds of rig time, or one episode. A learner that falls further behind does less."""
SECONDS_BETWEEN_SAVES = 1.0


class EpisodeSummary(NamedTuple):
    seconds: float
    reward: float
    test: bool
    fell: bool
    rig_seconds: float
    """Of the lesson, when it ended."""
    rescued: bool


@dataclass(frozen=True)
class Progress:
    latest: Deployment
    best: Deployment
    best_score: Score | None
    """None until it has been tested."""
    first_score: Score | None
    """Of the policy that the lesson began with."""
    retest: tuple[Deployment, float] | None
    """A test that must come next, with its seconds."""
    thresholds: Thresholds | None
    """Of the safety filter, for the limits that the starting policy keeps."""
    episodes: tuple[EpisodeSummary, ...]
    """Those since the last progress."""
    plan: Plan | None = None
    """Of a learner that says itself what comes next."""

    @property
    def needs_host(self) -> bool:
        """The board cannot carry a policy that must be run. The latest could be passed over."""
        return not (self.best.blob and (not self.retest or self.retest[0].blob))


class LessonLearner:
    def __init__(
        self, config: RunConfig, identity: Identity, on: Mode | None, seconds: float | None
    ) -> None:
        self._task, self._run = config.task, config.run
        rig = self._task.rig  # a reward that its readings cannot give is refused here
        earned(self._task, np.zeros((2, len(rig.readings))), np.zeros((1, len(rig.outputs))))
        self._learner = config.rig_learner()
        policy = (first := self._learner.behaviour()).policy
        screen(self._task, policy)
        self._planner = self._learner if isinstance(self._learner, Planner) else None
        self._is_blank = bool(self._planner and not config.start)
        """Its policies take any shape, and the first to be tested has none to beat."""
        if on is Mode.BOARD and self._is_blank:
            raise InputError(
                "from nothing, each round's policy has another shape, so the host must run it: "
                "leave out --on board, or add --from with the policy that was flashed"
            )
        on_host = on is Mode.HOST or self._is_blank
        code = None if on_host else code_on_board(identity, load_actor(policy))
        if on is Mode.BOARD and not code:
            problem = (
                "the board's code is for a policy of another shape: flash the one to learn from"
                if identity.takes_uploads
                else "this board has no room to be sent new weights: use a larger one"
            )
            raise InputError(f"{problem}, or learn with --on host")

        self._deployer = deployer = Deployer(policy, code)
        self._first = deployer(first)
        self._safety = SafetyTuner(self._task, deployer.host_code, self._first, bool(config.start))
        self._selection = Selection(0.0, 0.0, Candidate(policy))
        self._first_score: Score | None = None
        self._is_trained = bool(config.start)
        self._cut_short: Candidate | None = None
        """The policy whose test was interrupted, if none has been scored since."""
        self._episode_seconds = self._task.episode_ticks * self._task.rig.period
        planned = bool(self._planner) * PLANNED_EPISODES * (RESET_SECONDS + self._episode_seconds)
        self._seconds = max(usual_seconds(self._task.rig.period), planned)
        self._plan = Plan(Step.THINK) if self._planner else None
        self._rig_seconds, self._ticks, self._reported = 0.0, 0, 0
        self._sound = True
        if self._run.state:
            self._restore(self._run.state, self._run.log_path)
        self._set_length(seconds or self._seconds)
        self._deploy_tests()
        config.keep_start()
        self.save()

    def prepare(self) -> tuple[Schedule, float, Progress]:
        """With the rig seconds so far."""
        selection, progress = self._selection, self._progress()
        schedule = Schedule(self._seconds, selection.whole, selection.short, self._episode_seconds)
        for past in progress.episodes:
            schedule = schedule.after(past.test, past.seconds, past.rig_seconds)
        return schedule, self._rig_seconds, progress

    def update(self, episodes: list[EpisodeRecorder]) -> Progress:
        began, before, self._sound = time.perf_counter(), self._rig_seconds, False
        rows = [self._remember(episode) for episode in episodes]
        passed = min(self._rig_seconds - before, max(LONGEST_UPDATE, self._episode_seconds))
        metrics = self._learner.learn(passed, min(self._rig_seconds / self._seconds, 1.0))
        self._run.seconds += time.perf_counter() - began
        self._run.metrics += [{**metrics, **row, "seconds": self._run.seconds} for row in rows]
        self._sound = True
        if self._planner:
            self._think(self._planner, has_news=bool(episodes))
        elif time.monotonic() >= self._save_at:
            self.save()
        return self._progress()

    def _think(self, planner: Planner, has_news: bool) -> None:
        """News is saved and told first, as a lesson that is closing must not wait for a thought."""
        began, self._plan = time.perf_counter(), Plan(Step.THINK)
        if not (has_news or self._retest):
            self._plan = planner.plan(self._seconds - self._rig_seconds)
        self._run.seconds += time.perf_counter() - began
        if self._plan.step in (Step.EXPLORE, Step.TEST) and planner.model:
            screen(planner.model, planner.behaviour().policy)
            self._safety.follow(planner.model)
            if self._is_blank and not self._plan.leash:
                self._safety.guard(self._deployer(planner.behaviour()))
        if has_news or self._plan.step is not Step.THINK:
            self.save()

    def conclude(self) -> tuple[Deployment, Score | None]:
        """Save a lesson that ends here, perhaps in the middle of a contest. Returns the best."""
        untrained = not self._is_trained and self._best.host_blob == self._first.host_blob
        self._selection.conclude(self._cut_short, untrained)
        self._deploy_tests()
        self.save()
        return self._best, self._best_score()

    def save(self) -> None:
        """Not a learner that diverged, or was interrupted in mid-update."""
        if self._sound:
            self._run.save(self)
        self._save_at = time.monotonic() + SECONDS_BETWEEN_SAVES

    def policy(self) -> Policy:
        return self._selection.best.policy

    def state(self) -> Snapshot:
        selection, first = self._selection, self._first_score
        place = [self._seconds, selection.whole, self._rig_seconds, self._ticks]
        scores = [score and astuple(score) for score in (first, self._best_score())]
        state = {"lesson": np.array(json.dumps(place + scores)), "short": np.array(selection.short)}
        for name, candidate in (("best", selection.best), ("challenger", selection.challenger)):
            if candidate:
                state[name] = np.frombuffer(to_onnx(candidate.policy).SerializeToString(), np.uint8)
                state[f"{name}.tests"] = np.array(candidate.tests)
        learner = {f"learner.{name}": array for name, array in self._learner.state().items()}
        return state | learner | self._safety.state()

    def _restore(self, state: Snapshot, log: Path) -> None:
        """A run that kept no tests of its best policy tests that again."""

        def candidate(name: str) -> Candidate:
            tests = [PolicyTest(*map(float, row)) for row in state.get(f"{name}.tests", ())]
            return Candidate(from_onnx(onnx.load_from_string(state[name].tobytes())), tests)

        *place, first, _ = json.loads(state["lesson"].item())
        self._seconds, whole, self._rig_seconds, self._ticks = place
        self._first_score = first and Score(*first)
        candidates = [candidate(name) for name in ("best", "challenger") if name in state]
        self._selection = Selection(whole, float(state.get("short", 0)), *candidates)
        self._safety.restore(state)
        self._learner.restore({name.removeprefix("learner."): a for name, a in state.items()})

        stretches = read_stretches(log, self._task.rig) if _has_rows(log) else []
        if self._planner:
            for run in sound_runs(stretches):
                self._planner.record(*run)
        for trajectory in (logged := trajectories(self._task, stretches)):
            self._learner.remember(trajectory, None)
        unsaved = max(0, sum(len(trajectory.commands) for trajectory in logged) - self._ticks)
        self._ticks += unsaved
        self._rig_seconds += unsaved * self._task.rig.period

    def _set_length(self, seconds: float) -> None:
        period, selection = self._task.rig.period, self._selection
        asked = self._task.settings("lesson", LessonSettings).test_seconds
        usual = max(USUAL_TEST_SECONDS, USUAL_TEST_TICKS * period)
        usual = self._episode_seconds if self._is_blank else usual
        whole = self._in_ticks(max(min(asked or usual, seconds / 6), selection.whole))
        if whole > selection.whole or not selection.short:  # scores of shorter tests are void
            short = self._in_ticks(min(whole, max(whole / 4, seconds / 60)))
            self._selection = Selection(whole, short, Candidate(selection.best.policy))
        self._seconds = seconds

    def _in_ticks(self, seconds: float) -> float:
        period = self._task.rig.period
        return round(max(1, round(seconds / period)) * period, 9)

    def _remember(self, episode: EpisodeRecorder) -> dict[str, float]:
        own, rescued = own_and_rescued(self._task, episode)
        behaviour = Behaviour(episode.deployment.policy, episode.deployment.exploration)
        for index, trajectory in enumerate(own + rescued):
            explored = episode.is_on_policy and own and not index
            self._learner.remember(trajectory, behaviour if explored else None)
        if self._planner:
            for run in sound_runs(episode.stretches):
                self._planner.record(*run)
            if episode.is_complete and not (episode.test and self._retest):
                self._planner.tried(episode.failed)
        self._ticks += episode.ticks
        self._rig_seconds = episode.rig_seconds
        rewards = np.concatenate([[], *(trajectory.rewards.sum(axis=1) for trajectory in own)])
        self._safety.review(episode)
        if episode.is_scored:
            self._judge(behaviour.policy, self._test_of(episode, rewards), episode)
        elif episode.test and episode.deployment.host_blob != self._best.host_blob:
            self._cut_short = Candidate(behaviour.policy, [self._test_of(episode, rewards)])
        return {
            "steps": self._ticks // self._task.hold,
            "rig_seconds": self._rig_seconds,
            "reward": float(rewards.mean()) if len(rewards) else math.nan,
            "episode_return": float(rewards.sum()) / self._task.hold,
            "episode_length": episode.ticks / self._task.hold,
            "test": int(episode.is_scored),
            "fell": int(episode.ending in LIMITS),
            "rescued": int(episode.rescued_at is not None),
        }

    def _test_of(self, episode: EpisodeRecorder, rewards: Array) -> PolicyTest:
        period = self._task.rig.period
        ticks = episode.ticks if episode.rescued_at is None else episode.rescued_at
        if episode.failed:  # even on its last tick
            ticks = min(ticks, episode.length - 1)
        early, late = np.split(period * rewards, [round(self._selection.short / period)])
        planned, seconds = round(episode.length * period, 9), round(ticks * period, 9)
        test = PolicyTest(planned, seconds, float(early.sum()), float(late.sum()))
        if self._task.goal.aims and planned >= self._selection.whole:
            runs = list(sound_runs(episode.stretches))
            held = test.survived and runs and meets_goal(self._task, runs[-1])
            return test._replace(held=float(bool(held)))
        return test

    def _judge(self, policy: Policy, test: PolicyTest, episode: EpisodeRecorder) -> None:
        selection, self._cut_short = self._selection, None
        if self._is_untested:
            selection.best = Candidate(policy)
        spare_seconds = self._seconds - self._rig_seconds - RESET_SECONDS
        selection.enter(policy, test, spare_seconds, self._safety.plant.steadier)
        self._first_score = self._first_score or self._best_score()
        if episode.deployment.host_blob == self._first.host_blob and not self._is_blank:
            self._safety.trust(episode)
        self._deploy_tests()
        self._save_at = 0.0

    @property
    def _is_untested(self) -> bool:
        best = self._deployer(Behaviour(self._selection.best.policy, Exploration()))
        return self._is_blank and best.host_blob == self._first.host_blob

    def _best_score(self) -> Score | None:
        best = self._selection.best
        return self._selection.score(best) if best.tests else None

    def _deploy_tests(self) -> None:
        due = None if self._is_untested else self._selection.due()
        self._best = self._deployer(Behaviour(self._selection.best.policy, Exploration()))
        self._retest = due and (self._deployer(Behaviour(due[0].policy, Exploration())), due[1])

    def _progress(self) -> Progress:
        rows, self._reported = self._run.metrics[self._reported :], len(self._run.metrics)
        step = self._task.hold * self._task.rig.period
        episodes = tuple(
            EpisodeSummary(
                row["episode_length"] * step,
                row["reward"],
                bool(row["test"]),
                bool(row["fell"]),
                row["rig_seconds"],
                bool(row.get("rescued")),
            )
            for row in rows
        )
        latest = self._deployer(self._learner.behaviour())
        latest = latest if self._is_blank else self._safety.vetted(latest, self._best)
        scores, thresholds = (self._best_score(), self._first_score), self._safety.thresholds()
        return Progress(latest, self._best, *scores, self._retest, thresholds, episodes, self._plan)


def _has_rows(log: Path) -> bool:
    if not log.exists():
        return False
    with log.open("rb") as file:
        return len(list(islice(file, 2))) > 1
