"""The classical designs have known results, which checks the trials and the plants at once."""

import numpy as np
import pytest

from rl2mcu.trainer.evaluation import assess, trial_for
from rl2mcu.trainer.evaluation.baselines import Idle
from rl2mcu.trainer.evaluation.margins import margins
from rl2mcu.trainer.report import Section, write_report
from rl2mcu.trainer.report.sections import trial_sections
from rl2mcu.trainer.task import load_task


def with_baseline(name):
    trial = trial_for(load_task(name))
    [baseline] = trial.baselines().values()
    return trial, baseline


class LeanAndRateOnly:
    def reset(self, count=1):
        pass

    def step(self, readings):
        return np.clip(readings[:, :2] @ [[60], [6]], -1, 1)


def test_the_kits_gains_balance_the_motorcycle():
    trial, baseline = with_baseline("motorcycle")
    figures = trial.figures(baseline)
    assert (figures["stays_up"], figures["weak_motor"], figures["widest_lean_deg"]) == (1, 1, 5.25)
    assert figures["chatter"] == pytest.approx(0.027, abs=0.002)


def test_without_wheel_speed_the_motorcycle_falls_in_about_ten_seconds():
    trial, _ = with_baseline("motorcycle")
    figures = trial.figures(LeanAndRateOnly())
    assert not trial.passed(figures)
    assert 5 < figures["median_s"] < 15


def test_a_margin_is_the_last_value_that_works():
    trial, baseline = with_baseline("motorcycle")
    room = margins(trial, baseline)
    delay = trial.task.parameters["delay"] + round(room.delay_s / trial.task.rig.period)
    torque = trial.task.parameters["stall_torque"] * room.parameters["stall_torque"][0]
    for edge in ({"delay": [delay, delay + 1]}, {"stall_torque": [torque, torque / 1.1]}):
        assert trial.works(trial.response(baseline, 2, edge)).tolist() == [True, False]
    assert margins(trial, Idle(trial.task.rig)) is None


def test_quansers_design_arrives_but_breaks_the_helicopters_constraints():
    trial, baseline = with_baseline("helicopter")
    figures = trial.figures(baseline)
    assert figures["steps_reached"] == 1
    assert figures["overshoot_deg"] > 1
    broken = [verdict for verdict in trial.constraints(baseline) if not verdict.held]
    assert any(verdict.worst == pytest.approx(figures["climb_rate"]) for verdict in broken)


def test_the_geometric_controller_recovers_and_lags_on_the_circle():
    trial, baseline = with_baseline("quadrotor")
    figures = trial.figures(baseline)
    assert figures["recovered"] == 1
    assert figures["steady_error_cm"] < 0.1
    assert 5 < figures["circle_cm"] < 20


def test_a_report_is_one_file_and_names_stay_text(tmp_path):
    trial, baseline = with_baseline("pendulum")
    hostile = "<script>$\\oops$"
    sections = trial_sections(trial, {hostile: assess(trial, baseline)})
    write_report(tmp_path / "report.html", hostile, [*sections, Section(hostile, hostile)])
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script>" not in page
    assert page.count("src=") == page.count('src="data:image/png') == 1
