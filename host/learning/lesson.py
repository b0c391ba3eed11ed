"""Episodes on a rig, one tick at a time. All that could delay an action is the tutor's job."""

from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from rl2mcu.errors import InputError
from rl2mcu.firmware.protocol import Mode, Reason, State
from rl2mcu.host.learning.attempt import PASSING, Attempt
from rl2mcu.host.learning.plan import Pilot, Plan, draw_targets
from rl2mcu.host.learning.schedule import RESET_SECONDS, Schedule, Step
from rl2mcu.host.learning.speed import LinkSpeed, measure_link
from rl2mcu.host.learning.tutor import Episode, News, Tutor, log_path
from rl2mcu.host.learning.worker import Worker
from rl2mcu.host.link.conversation import RefusedError
from rl2mcu.host.link.link import Link
from rl2mcu.host.link.log import LogWriter
from rl2mcu.host.link.readiness import BRIEF_SECONDS
from rl2mcu.host.link.ticks import Tally, Tick
from rl2mcu.host.link.wires import LinkLostError
from rl2mcu.policy import Policy
from rl2mcu.trainer.course import Course
from rl2mcu.trainer.rig_learner import Exploration, LessonSettings

SHORTEST_SECONDS = 30.0
PATIENCE_SECONDS = 600.0
MOST_LOSSES = 5
"""Episodes in a row that end because the board lost the host."""


class Lesson:
    """One thread calls its methods, `advance` over and over. Any thread may read its attributes.

    `on` is where the policy runs: by default the board, if that can take its weights. `seconds`
    is the rig time, a resumed run's included. In `lockstep` the world waits for the learner.
    """

    def __init__(
        self,
        link: Link,
        course: Course,
        on: Mode | None = None,
        seconds: float | None = None,
        *,
        lockstep: bool = False,
    ) -> None:
        if seconds is not None and not SHORTEST_SECONDS <= seconds < np.inf:
            raise InputError(f"a lesson needs at least {SHORTEST_SECONDS / 60:g} minutes")
        self.on, self.seconds = on, seconds or 0.0
        self.paused = self.finished = False
        self.fault = Reason.NONE
        """Why it paused by itself."""
        self.advice = "Preparing the learner."
        self.episodes: list[Episode] = []
        self.news: News | None = None
        self.speed: LinkSpeed | None = None
        self.tally = Tally()

        self._link, self._course, self._task = link, course, course.task
        self._steady_seconds = self._task.settings("lesson", LessonSettings).steady_seconds
        self._uncounted_seconds = self._hindered_seconds = 0.0
        self._hindrance = Reason.NONE
        self._attempt: Attempt | None = None
        self._has_tested, self._losses = False, 0
        self._pilot: Pilot | None = None
        self._unstudied: list[Attempt] = []
        self._study: Future[News] | None = None
        self._closing = ExitStack()
        self._tutor = Worker(partial(Tutor, course, link.identity, on, seconds), here=lockstep)
        self._closing.callback(self._tutor.close)
        self._briefing = self._tutor.call(Tutor.brief)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def rig_seconds(self) -> float:
        """The time for which a policy drove the rig, and five seconds for each start from rest."""
        return self._uncounted_seconds + self.tally.ticks * self._task.rig.period

    def policy(self) -> Policy | None:
        """The best so far."""
        return self.news.best.behaviour.policy if self.news else None

    def advance(self) -> None:
        """Take one tick. After a LinkLostError, reconnect and go on."""
        try:
            tick = self._link.tick()
            if self._attempt:
                self._follow(self._attempt, tick)
            elif self.news:
                self._wait(self.news, tick)
            elif self._briefing.done():
                self._begin(tick)
        except LinkLostError:
            self._end(Reason.HOST_LOST)
            raise
        self._consult()

    def pause(self) -> None:
        self.paused, self.advice = True, "Paused."
        self._end(Reason.STOPPED)
        self._stop()

    def resume(self) -> None:
        self.paused, self.fault, self._losses = False, Reason.NONE, 0
        self.advice = "Make the rig ready."

    def close(self) -> None:
        """Stop the rig and save the run. A board that ran the policies is left with the best."""
        with self._closing:
            if not self.news:
                return
            with suppress(LinkLostError):
                self.pause()
            while self._study or self._unstudied:
                self._consult(wait=True)
            self._tutor.call(Tutor.save).result()
            self.advice = "Finished." if self.finished else "Stopped."
            with suppress(LinkLostError, RefusedError):
                self._send(self.news.best)

    def _begin(self, tick: Tick) -> None:
        briefing, news = self._briefing.result()
        link, period = self._link, self._task.rig.period
        link.stop()  # or a motorcycle would arm by itself
        pilot = Pilot(news.latest, 0) if briefing.on is Mode.HOST else None
        self.speed = measure_link(link, pilot, tick)
        self.on, self.seconds = briefing.on, briefing.seconds
        self._uncounted_seconds = briefing.rig_seconds
        episode_seconds = self._task.episode_ticks * period
        self._schedule = Schedule(briefing.seconds, briefing.test_seconds, episode_seconds)
        for past in news.episodes:
            self._schedule = self._schedule.after(past.test, past.seconds, past.rig_seconds)
        self._random = np.random.default_rng([self._course.seed, len(news.episodes)])
        log = self._closing.enter_context(LogWriter(log_path(self._course), link.rig, idle=False))
        for watcher in (log, self.tally):
            link.watchers.append(watcher)
            self._closing.callback(link.watchers.remove, watcher)
        self._hear(news)
        self.advice = "Paused." if self.paused else "Make the rig ready."

    def _wait(self, news: News, tick: Tick) -> None:
        if tick.hindrance is not self._hindrance or not tick.off or self.paused:
            self._hindrance, self._hindered_seconds = tick.hindrance, 0.0
        self._hindered_seconds += self._task.rig.period
        if self.paused or self.finished or self._link.backlog:
            return
        if not tick.off:
            self._stop()  # a motorcycle that was reset arms by itself
            return
        step, plan, seconds = self._choose(news, running=False)
        if step is not Step.EXPLORE and (self._study or self._unstudied):
            return  # what is tested has learned from everything
        if step is Step.FINISH:
            self.finished, self.advice = True, "Finished."
        elif not tick.hindrance:
            if self._hindered_seconds > self._steady_seconds:
                self._start(plan, step, seconds, running=False)
        elif self._hindered_seconds > PATIENCE_SECONDS or tick.hindrance is Reason.SELF_TEST:
            self._halt(tick.hindrance)
        elif self._hindered_seconds > BRIEF_SECONDS:
            self.advice = _sentence(tick.hindrance)

    def _choose(self, news: News, running: bool) -> tuple[Step, Plan, float]:
        if news.best_score is None and not self._has_tested:  # the score may be on its way
            return Step.TEST, news.best, self._schedule.test_seconds
        step, seconds = self._schedule.next(self.rig_seconds, running)
        if step is Step.EXPLORE:
            return step, news.latest, seconds
        calm = news.latest.behaviour._replace(exploration=Exploration())
        return step, replace(news.latest, behaviour=calm), seconds

    def _start(self, plan: Plan, step: Step, seconds: float, running: bool) -> None:
        """A rig that is still running is taken over, so only a fall or a test needs a reset."""
        link, test, seed = self._link, step is Step.TEST, int(self._random.integers(2**32))
        self._targets = np.random.default_rng(0 if test else seed)  # all tests are alike
        link.set_targets(draw_targets(self._task, self._targets))
        self._pilot = None if plan.blob else Pilot(plan, seed)
        try:
            self._send(plan, seed)
            if running and link.latest and link.latest.state is not State.RUNNING:
                self._stopped(link.latest.reason)
                return
            link.arm(Mode.HOST if self._pilot else Mode.BOARD)
        except RefusedError as error:
            if error.reason >= Reason.WRONG_RIG and not (running and error.reason is Reason.BUSY):
                raise  # it would do no better from rest
            self._stopped(Reason.NONE)
            return
        self._uncounted_seconds += 0 if running else RESET_SECONDS
        self._attempt = Attempt(plan.behaviour, test, max(1, round(seconds / link.rig.period)))
        end = self.rig_seconds + seconds
        following, _ = self._schedule.after(test, seconds, end).next(end, running=True)
        self.advice = "Testing: hands off." if test else "Learning: hands off."
        if following is not Step.EXPLORE:
            self.advice += f" It will be stopped in {seconds:.0f} s: be ready."
        self._follow(self._attempt, link.tick())

    def _send(self, plan: Plan, seed: int = 1) -> None:
        if plan.blob:
            noise = plan.behaviour.exploration
            self._link.send_policy(plan.blob, self._link.identity.policy_shape)
            self._link.explore(noise.spread, hold=noise.hold, epsilon=noise.epsilon, seed=seed)

    def _follow(self, attempt: Attempt, tick: Tick) -> None:
        running = tick.state is State.RUNNING
        if running and self._pilot:
            self._link.act(self._pilot(tick))
        attempt.add(tick)
        if not running:
            self._end(tick.reason)
            self._stopped(tick.reason)
        elif attempt.ticks >= attempt.length:
            self._end(Reason.NONE)
            self._consult()
            self._go_on()
        elif attempt.ticks and attempt.ticks % self._task.episode_ticks == 0:
            self._link.set_targets(draw_targets(self._task, self._targets))

    def _go_on(self) -> None:
        assert self.news
        step, plan, seconds = self._choose(self.news, running=True)
        if step is Step.EXPLORE:
            self._start(plan, step, seconds, running=True)
        else:
            self._stop()
            self.advice = "Make the rig ready for a test." if step is Step.TEST else "Finishing."

    def _end(self, reason: Reason) -> None:
        if attempt := self._attempt:
            attempt.end(reason, self.rig_seconds)
            if attempt.completed or not attempt.test:
                self._has_tested |= attempt.test
                seconds = attempt.ticks * self._task.rig.period
                self._schedule = self._schedule.after(attempt.test, seconds, self.rig_seconds)
            self._unstudied.append(attempt)
            self._losses = self._losses + 1 if reason is Reason.HOST_LOST else 0
        self._attempt, self._hindered_seconds = None, 0.0

    def _stop(self) -> None:
        if self._link.latest and self._link.latest.state is State.RUNNING:
            self._link.stop()

    def _stopped(self, reason: Reason) -> None:
        """By the board, or by someone else at the link."""
        if reason in PASSING and self._losses < MOST_LOSSES:
            self.advice = _sentence(reason) if reason else "Make the rig ready."
        else:
            self._halt(reason)

    def _halt(self, reason: Reason) -> None:
        self.paused, self.fault, self.advice = True, reason, _sentence(reason)

    def _consult(self, wait: bool = False) -> None:
        if self._unstudied and not self._study:
            attempts, self._unstudied = self._unstudied, []
            self._study = self._tutor.call(Tutor.study, attempts)
        if self._study and (wait or self._study.done()):
            study, self._study = self._study, None
            self._hear(study.result())

    def _hear(self, news: News) -> None:
        self.news, self.episodes = news, self.episodes + news.episodes


def _sentence(reason: Reason) -> str:
    return f"{reason.meaning[0].upper()}{reason.meaning[1:]}."
