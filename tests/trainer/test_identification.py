import json
import runpy

import numpy as np
import pytest
from scipy.integrate import odeint
from scipy.signal import lfilter

from rl2mcu import identify, new, train
from rl2mcu.controller import FloatController
from rl2mcu.errors import CheckError, InputError
from rl2mcu.policy_file import load_policy
from rl2mcu.trainer.evaluation.baselines import Idle
from rl2mcu.trainer.identification import fit_plant
from rl2mcu.trainer.identification.fitted_task import FittedTask
from rl2mcu.trainer.identification.rows import is_sent_in_its_row
from rl2mcu.trainer.rigs.helicopter.trial import QuanserLqr
from rl2mcu.trainer.rigs.motorcycle.trial import KitGains
from rl2mcu.trainer.simulation import Simulation
from rl2mcu.trainer.task import load_task
from tests.support.command import rl2mcu, rl2mcu_json
from tests.trainer.toy_task import TASK, write_toy

HIDDEN = {"stall_torque": 0.015, "delay": 3, "lean_offset": np.radians(1.5)}

ARM_REWARD = """
[starts.anywhere]
angle = ["-90 deg", "90 deg"]
target = ["-90 deg", "90 deg"]

[episode]
seconds = 2.0

[features]
angle = "angle"
error = "target - angle"
near = { value = "error", clip = "10 deg" }
rate = { rate = "angle", filter = 0.02, clip = 40.0 }

[rewards.tracking]
formula = "1 - tanh(3 * abs(target - angle)) - 0.2 * (duty - previous_duty)^2"

[ppo]
hidden = [16]
discount = 0.97
steps = 2_000_000
"""


def recording(task, controller, ticks, noise, seed=0, **given):
    simulation, random = Simulation(task, seed=seed, **given), np.random.default_rng(seed)
    low, high = task.rig.outputs[0].low, task.rig.outputs[0].high
    controller.reset()
    readings, commands = [simulation.readings[0].copy()], []
    while len(commands) < ticks and not simulation.beyond[0]:
        command = controller.step(simulation.inputs)[0]
        commands.append(np.clip(command + random.normal(0, noise, len(command)), low, high))
        simulation.step(commands[-1])
        readings.append(simulation.readings[0].copy())
    return np.array(readings), np.array(commands)


def falls(count):
    task = load_task("motorcycle")
    starts = np.radians(np.linspace(-1, 1, count))
    return [
        recording(task, KitGains(task), 500, 0, parameters=HIDDEN, start={"lean": lean})
        for lean in starts
    ]


def test_a_few_falls_reveal_torque_delay_and_offset():
    found = fit_plant(load_task("motorcycle"), falls(4))
    for name, value in HIDDEN.items():
        assert found.fitted[name].value == pytest.approx(value, rel=0.05)
    # Scaling every torque and inertia alike changes nothing that a sensor sees.
    assert found.undetermined.keys() & {"inertia", "gravity_torque", "wheel_inertia"}


def test_the_helicopter_gets_the_ratios_that_its_motion_shows():
    ours, real = load_task("helicopter"), load_task("helicopter-quanser")
    steps = [
        recording(real, QuanserLqr(real), 800, 1, start={"elevation_target": e, "pitch_target": p})
        for e, p in ((0, 0.2), (-0.2, -0.2))
    ]
    found = fit_plant(ours, steps)
    fitted = ours.parameters | {name: estimate.value for name, estimate in found.fitted.items()}

    def accelerations(p):
        lift = p["arm"] / p["elevation_inertia"]
        twist = p["motor_arm"] / p["pitch_inertia"]
        return [lift * p["force_constant"], lift * p["mass"], twist * p["force_constant"]]

    assert accelerations(fitted) == pytest.approx(accelerations(real.parameters), rel=0.05)
    assert found.undetermined
    assert found.doubt is None


def test_the_ranges_from_one_fall_hold_the_truth():
    found = fit_plant(load_task("motorcycle"), falls(1))
    for name, value in HIDDEN.items():
        low, high = found.changes["ranges"][name]
        assert low < value < high


def test_a_log_too_short_to_fit_is_refused():
    readings, commands = falls(1)[0]
    with pytest.raises(InputError, match="longer run"):
        fit_plant(load_task("motorcycle"), [(readings[:6], commands[:5])])


def test_the_command_writes_a_task_that_loads_and_spares_other_files(tmp_path):
    logs = []
    for number, (readings, commands) in enumerate(falls(3)):
        logs.append(tmp_path / f"log {number}.csv")
        rows = np.hstack([readings, np.vstack([[0], commands])])
        header = "lean,lean_rate,wheel_speed,duty"
        np.savetxt(logs[-1], rows, delimiter=",", header=header, comments="")
    result = rl2mcu_json("identify", *logs, "--task", "motorcycle", "-o", tmp_path / "mine.toml")
    task = load_task(result["task"])
    assert task.parameters["stall_torque"] == pytest.approx(0.015, rel=0.05)
    assert task.ranges["delay"][0] < 3 < task.ranges["delay"][1]
    assert (tmp_path / "mine-fit.png").read_bytes().startswith(b"\x89PNG")
    refused = rl2mcu("identify", *logs, "--task", "motorcycle", "-o", logs[0], status=2)
    assert "another name" in refused.stderr


def test_a_motor_wired_backwards_is_not_fitted_away(tmp_path):
    readings, commands = falls(1)[0]
    rows = np.hstack([readings, np.vstack([[0], -commands])])
    header = "lean,lean_rate,wheel_speed,duty"
    np.savetxt(tmp_path / "log.csv", rows, delimiter=",", header=header, comments="")
    with pytest.raises(CheckError, match="signs"):
        identify(tmp_path / "log.csv", task="motorcycle", output=tmp_path / "mine.toml")
    assert not (tmp_path / "mine.toml").exists()


def test_a_new_fit_keeps_the_users_edits_and_drops_the_last_fit(tmp_path):
    path = tmp_path / "mine.toml"
    fitted = FittedTask(path, "motorcycle")
    fitted.write(
        {
            "parameters": {"stall_torque": 0.01, "friction": 0.002, "top_speed": 600, "delay": 2},
            "ranges": {"stall_torque": [0.009, 0.011], "delay": [1.7, 2.3]},
        }
    )
    text = path.read_text().replace("top_speed = 600", "top_speed = 650  # by the data sheet")
    text = text.replace("delay = [1.7", "delay = [0").replace(
        "stall_torque = 0.01", "stall_torque = 0.01  # weak"
    )
    path.write_text(
        f"\ufeff# Bench 3\n{text}\n[episode]\nseconds = 7  # long\n", "utf-8", newline="\r\n"
    )
    start = fitted.load()
    assert [start.parameters[n] for n in ("stall_torque", "top_speed")] == [0.03, 650]

    for delay, delays in (1.0, (0, 2.3)), (3.0, (0, 3)):
        fitted.write(
            {
                "parameters": {"stall_torque": 0.02, "top_speed": 620.0, "delay": delay},
                "ranges": {"stall_torque": [0.017, 0.023], "delay": [delay - 0.3, delay + 0.3]},
            }
        )
        task = load_task(path)
        names = "stall_torque", "top_speed", "delay", "friction"
        assert [task.parameters[name] for name in names] == [0.02, 620, delay, 5e-4]
        assert (task.ranges["stall_torque"], task.ranges["delay"]) == ((0.017, 0.023), delays)
        assert task.declared.episode.seconds == 7
        for remark in "# Bench 3", "# weak", "# by the data sheet (was 650)", "# long":
            assert remark in path.read_text("utf-8")
    assert FittedTask(path, path).load().data == fitted.load().data
    with pytest.raises(InputError, match="another task"):
        FittedTask(path, "helicopter").load()


def arm(folder):
    """The rig that `new` starts, with a reward, whose policy is quick to train and never rests."""
    path = new(folder).task
    path.write_text(path.read_text().partition("[goal]")[0] + ARM_REWARD)
    return load_task(path)


def test_a_rig_with_no_delay_is_fitted_and_so_is_one_with_much(tmp_path):
    task = arm(tmp_path)
    policy = FloatController(load_policy(train(tmp_path, tmp_path / "run", report=False).policy))

    def fit(**true):
        given = ({"parameters": true, "start": {"target": target}} for target in (1, -1))
        return fit_plant(task, [recording(task, policy, 400, 0, **each) for each in given])

    for stall, weight in (0.052, 0.02), (0.06, 0.02), (0.05, 0.03), (0.05, 0.01):
        found = fit(stall_torque=stall, weight_torque=weight)
        assert found.doubt is None
        assert found.errors[0] < task.measured[0].resolution / 2
        assert found.fitted["stall_torque"].value == pytest.approx(stall, rel=0.02)
        assert found.fitted["delay"].value < 0.05
    late = fit(delay=10)
    assert late.doubt is None
    assert (late.fitted["delay"].nominal, round(late.fitted["delay"].value, 1)) == (0, 10)


def test_a_hand_on_the_rig_does_not_bend_the_fit(tmp_path):
    task = arm(tmp_path)
    readings, commands = recording(
        task, Idle(task.rig), 1600, 0.3, parameters={"stall_torque": 0.04}
    )
    readings[400:480, 0] += 0.3 * np.sin(np.linspace(0, 4 * np.pi, 80))
    found = fit_plant(task, [(readings, commands)])
    assert found.doubt is None
    assert found.fitted["stall_torque"].value == pytest.approx(0.04, rel=0.02)


def test_a_rig_that_rests_at_one_target_is_given_no_offset(tmp_path):
    task = arm(tmp_path)
    policy = load_policy(train(tmp_path, tmp_path / "run", steps=400_000, report=False).policy)
    start, heavier = {"target": 0.7, "angle": 0.43}, {"inertia": 6e-4}
    log = recording(task, FloatController(policy), 3000, 0, parameters=heavier, start=start)
    found = fit_plant(task, [log])
    fitted = task.parameters | {name: estimate.value for name, estimate in found.fitted.items()}
    assert abs(fitted["angle_offset"]) < 0.01
    assert fitted["weight_torque"] / fitted["stall_torque"] == pytest.approx(0.4, rel=0.03)


def test_a_reading_that_wraps_is_compared_the_short_way_round(tmp_path):
    turning = TASK.replace("low = -2.0, high = 2.0", "low = -0.5, high = 0.5, wraps = true")
    task = load_task(write_toy(tmp_path, turning.replace("low = -1.5, high = 1.5", "low = -9")))
    run = recording(task, Idle(task.rig), 400, 8, parameters={"mass": 3.0}, start={"speed": 4.0})
    assert (np.abs(np.diff(run[0][:, 0])) > 0.5).sum() > 10
    assert fit_plant(task, [run]).fitted["mass"].value == pytest.approx(3.0, rel=0.02)


PENDULUM = """
format = 1
period = 0.01
inputs.angle = { low = -20.0, high = 20.0 }
outputs.torque = { low = -3.0, high = 3.0 }
"""
PENDULUMS = """
import numpy as np

def whole(angle, speed, torque, inertia=0.15, weight=2.5, damping=0.2):
    return {"angle": speed, "speed": (torque - weight * np.sin(angle) - damping * speed) / inertia}

def weightless(angle, speed, torque, inertia=0.15, damping=0.2):
    return {"angle": speed, "speed": (torque - damping * speed) / inertia}
"""
TRUTH = {"inertia": 0.2, "weight": 3.0, "damping": 0.15}


def pendulum(folder, plant):
    (folder / "plants.py").write_text(PENDULUMS)
    path = folder / "task.toml"
    path.write_text((f'plant = "plants.py:{plant}"' if plant else "") + PENDULUM)
    return path


def swings(path, seed=0, steps=(0.01,), late=0, gain=0.0):
    """A log by scipy's integrator, with each command in the row on which it was sent."""

    def rates(state, _, torque):
        lost = TRUTH["weight"] * np.sin(state[0]) + TRUTH["damping"] * state[1]
        return state[1], (torque - lost) / TRUTH["inertia"]

    random, state, time, rows = np.random.default_rng(seed), (0.5, 0.0), 0.0, []
    pushes = random.uniform(-1.5, 1.5, 50)
    while time < 12:
        angle, step = state[0] + random.normal(0, 0.002), random.choice(steps)
        rows.append((time, angle, pushes[int(time * 4)] - gain * angle))
        torque = rows[-1 - late][2] if len(rows) > late else 0
        state, time = odeint(rates, state, (0, step), (torque,))[1], time + step
    np.savetxt(path, rows, delimiter=",", header="time,angle,torque", comments="")
    return path


def test_a_long_delay_is_found_and_the_ranges_hold_the_truth(tmp_path):
    log, other = (swings(tmp_path / f"{n}.csv", n, late=30) for n in (0, 1))
    task, output = pendulum(tmp_path, "whole"), tmp_path / "mine.toml"
    found = identify(log, task=task, output=output, check=other)
    assert found.equations_suffice
    assert found.learned is None
    assert found.check_error["angle"] < 0.004
    for name, value in (TRUTH | {"delay": 31}).items():
        low, high = load_task(output).ranges[name]
        assert 0.85 * value < low < value < high < 1.15 * value
    with pytest.raises(InputError, match="no check"):
        identify(log, task=task, output=output, check=log)


def test_a_log_keeps_its_own_uneven_clock(tmp_path):
    log = swings(tmp_path / "log.csv", steps=(0.002, 0.004, 0.009))
    found = identify(log, task=pendulum(tmp_path, "whole"), output=tmp_path / "mine.toml")
    assert found.rig_seconds == pytest.approx(12, abs=0.03)
    assert {name: found.parameters[name].value for name in TRUTH} == pytest.approx(TRUTH, rel=0.02)


def test_feedback_shows_that_a_command_stands_in_the_row_that_it_answers(tmp_path):
    log, task = swings(tmp_path / "log.csv", late=2, gain=1.0), pendulum(tmp_path, "whole")
    rows = np.loadtxt(log, delimiter=",", skiprows=1)
    found = identify(log, task=task, output=tmp_path / "mine.toml")
    assert found.parameters["delay"].value == pytest.approx(2, abs=0.1)
    assert not is_sent_in_its_row(load_task(task), [(rows[:, 1:2], rows[:-1, 2:])], delay=2)


def test_missing_gravity_is_found_out_and_learned(tmp_path):
    log, other = (swings(tmp_path / f"{n}.csv", n) for n in (0, 1))
    task, output = pendulum(tmp_path, "weightless"), tmp_path / "mine.toml"
    found = identify(log, task=task, output=output, check=other)
    assert not found.equations_suffice
    assert found.equations_explain["angle"] < 0.9 < 0.98 < found.explained["angle"]
    released = Simulation(load_task(output), start={"angle": 0.5})
    released.step([0])
    assert released["speed"][0] == pytest.approx(-0.01 * 3 * np.sin(0.5) / 0.2, rel=0.1)

    # A fit that builds on this one, or replaces it, does without what was learned.
    FittedTask(tmp_path / "next.toml", output).write({"parameters": {"inertia": 0.2}})
    found.learned.unlink()
    assert FittedTask(tmp_path / "next.toml", output).load().learned is None
    assert "learned" in (tmp_path / "next.toml").read_text().partition("without")[2]
    FittedTask(output, task).write({})
    assert load_task(output).learned is None


def test_a_very_long_log_is_learned_from_some_of_its_stretches(tmp_path, monkeypatch):
    monkeypatch.setattr("rl2mcu.trainer.ensemble.ENOUGH_TICKS", 500)
    monkeypatch.setattr("rl2mcu.trainer.ensemble.STRETCH", 200)
    log, other = (swings(tmp_path / f"{n}.csv", n) for n in (0, 1))
    found = identify(log, task=pendulum(tmp_path, ""), output=tmp_path / "mine.toml", check=other)
    assert found.explained["angle"] > 0.98


def test_a_task_with_no_plant_learns_one_and_a_check_can_refuse_it(tmp_path):
    log, task, output = swings(tmp_path / "log.csv"), pendulum(tmp_path, ""), tmp_path / "mine.toml"
    (tmp_path / "mine-learned.json").write_text("the user's")
    found = identify(log, task=task, output=output)
    assert found.explained["angle"] > 0.98
    assert load_task(output).learned.states
    assert (tmp_path / "mine-learned.json.old").read_text() == "the user's"

    rows = np.loadtxt(log, delimiter=",", skiprows=1) * [1, 1, -3]
    np.savetxt(other := tmp_path / "b.csv", rows, header="time angle torque", comments="")
    before = output.read_text()
    refused = rl2mcu(
        "identify", log, "--task", task, "-o", output, "--check", other, "--json", status=1
    )
    assert json.loads(refused.stdout)["check_error"]["angle"] > 10 * found.check_error["angle"]
    assert output.read_text() == before


def write_plant(folder, source, period, ranges):
    (folder / "plant.py").write_text(source)
    signals = "".join(f"{key} = {{ low = {-x}, high = {x} }}\n" for key, x in ranges.items())
    (folder / "task.toml").write_text(f'plant = "plant.py:plant"\nperiod = {period}\n{signals}')


def test_one_noisy_step_with_a_long_tail_is_enough(tmp_path):
    source = "def plant(speed, volts, gain=50.0, lag=0.4):\n"
    source += "    return {'speed': (gain * volts - speed) / lag}"
    write_plant(tmp_path, source, 0.01, {"inputs.speed": 400.0, "outputs.volts": 6.0})
    since = np.arange(-30, 270) * 0.01
    speed = 140 * (1 - np.exp(-since.clip(0) / 0.3)) + np.random.default_rng(0).normal(0, 1.7, 300)
    rows = np.column_stack([speed, 3.5 * (since > 0)])
    np.savetxt(log := tmp_path / "step.csv", rows, header="speed volts", comments="")
    fitted = identify(log, task=tmp_path, output=tmp_path / "mine.toml").parameters
    assert (fitted["gain"].value, fitted["lag"].value) == pytest.approx((40, 0.3), rel=0.1)


def test_equations_that_lack_dry_friction_do_not_suffice(tmp_path):
    write_plant(
        tmp_path,
        "def plant(angle, speed, volts, gain=50.0, drag=1.5):\n"
        "    return {'angle': speed, 'speed': gain * volts - drag * speed}",
        0.01,
        {"inputs.angle": 30.0, "outputs.volts": 1.0},
    )

    def rates(state, _, volts):
        return state[1], 40 * volts - 2 * state[1] - 6 * np.tanh(state[1] / 0.05)

    time, random = np.arange(1000) * 0.01, np.random.default_rng(0)
    for name, size, pace in (("log", 0.7, 0.9), ("other", 0.8, 0.4)):
        state, rows = (0.0, 0.0), []
        for volts in size * np.sin(time + pace * time**2):
            state = odeint(rates, state, (0, 0.01), (volts,))[1]
            rows.append((state[0] + random.normal(0, 0.003), volts))
        np.savetxt(tmp_path / f"{name}.csv", rows, header="angle volts", comments="")
    log, other = tmp_path / "log.csv", tmp_path / "other.csv"
    found = identify(log, task=tmp_path, output=tmp_path / "mine.toml", check=other)
    assert found.equations_explain["angle"] > 0.9
    assert not found.equations_suffice


TWO_MASSES = """
def plant(x, v, y, w, force, m=1.0, big=2.0, k=30.0, c=3.0, d=0.8):
    pull = k * (x - y)
    return {"x": v, "v": (force - pull - c * v) / m, "y": w, "w": (pull - d * w - 8 * y) / big}
"""
TANKS = """
def plant(x, y, force, gain=0.15, a=2.0, b=1.5):
    return {"x": 25 * gain * force - a * x, "y": 0.1 * a * x - b * y}
"""


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("source", [TWO_MASSES, TANKS], ids=["two masses", "tanks"])
def test_the_true_equations_suffice_for_two_steps_with_hidden_states(tmp_path, source, seed):
    write_plant(tmp_path, source, 0.02, {"inputs.y": 3.0, "outputs.force": 10.0})
    plant, random = runpy.run_path(tmp_path / "plant.py")["plant"], np.random.default_rng(seed)
    truth = np.multiply(plant.__defaults__, random.uniform(0.75, 1.3, len(plant.__defaults__)))
    states = load_task(tmp_path).plant.states
    state, rows = np.zeros(len(states)), []
    for force in np.repeat([0, random.uniform(3, 7), random.uniform(0, 2)], [20, 180, 200]):
        state = odeint(
            lambda x, _, u: [*plant(*x, u, *truth).values()], state, (0, 0.02), (force,)
        )[1]
        rows.append((state[states.index("y")] + random.normal(0, 0.005), force))
    np.savetxt(log := tmp_path / "steps.csv", rows, header="y force", comments="")
    found = identify(log, task=tmp_path, output=tmp_path / "mine.toml")
    assert found.equations_suffice
    assert found.rms_error["y"] < 0.006


def test_a_few_steps_are_not_taken_for_feedback(tmp_path):
    task = load_task(pendulum(tmp_path, "whole"))
    for seed in range(40):
        random = np.random.default_rng(seed)
        sent = np.repeat(random.uniform(-2, 2, 3), random.integers(20, 200, 3))[:, None]
        seen = lfilter([0.02], [1, -0.98], np.vstack([[0], sent]), axis=0)
        seen += random.normal(0, 0.01, seen.shape)
        assert not is_sent_in_its_row(task, [(seen, sent)], delay=2)


def test_plants_drawn_from_the_ranges_of_a_step_test_are_like_the_rig(tmp_path):
    """Such a log fixes the product of `power` and `couple` far better than either."""
    (tmp_path / "plant.py").write_text(
        "def plant(core, heat, u, power=37.0, lag=9.3, couple=0.024, loss=0.009):\n"
        "    return {'core': (power * u - core + heat) / lag,\n"
        "            'heat': (core - heat) * couple - heat * loss}"
    )
    (tmp_path / "task.toml").write_text("""
        plant = "plant.py:plant"
        period = 1.0
        inputs.heat = { low = -20.0, high = 100.0 }
        outputs.u = { low = 0.0, high = 1.0 }
    """)
    plant, sent = runpy.run_path(tmp_path / "plant.py")["plant"], np.arange(300) >= 15
    rise = odeint(lambda x, _: [*plant(*x, 0.8, 30, 12, 0.02, 0.012).values()], [0, 0], range(286))
    heat = np.r_[np.zeros(14), rise[:, 1]] + np.random.default_rng(0).normal(0, 0.1, 300)
    np.savetxt(log := tmp_path / "step.csv", np.c_[heat, 0.8 * sent], header="heat u", comments="")
    found = identify(log, task=tmp_path, output=tmp_path / "mine.toml")
    drawn = Simulation(load_task(found.task), 100, draw_parameters=True)
    for _ in range(285):
        drawn.step(np.full((100, 1), 0.8))
    assert drawn["heat"] == pytest.approx(rise[-1, 1], rel=0.25)
