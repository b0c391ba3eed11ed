import numpy as np
import pytest

from rl2mcu import identify
from rl2mcu.errors import CheckError, InputError
from rl2mcu.trainer.evaluation.baselines import KitGains, QuanserLqr
from rl2mcu.trainer.identification import fit_plant
from rl2mcu.trainer.simulation import Simulation
from rl2mcu.trainer.task import load_task
from tests.command import rl2mcu, rl2mcu_json

HIDDEN = {"stall_torque": 0.015, "delay": 3, "lean_offset": np.radians(1.5)}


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
        recording(task, KitGains(task.rig), 500, 0, parameters=HIDDEN, start={"lean": lean})
        for lean in starts
    ]


def test_a_few_falls_reveal_torque_delay_and_offset():
    found = fit_plant(load_task("motorcycle"), falls(4))
    for name, value in HIDDEN.items():
        assert found.fitted[name].value == pytest.approx(value, rel=0.05)
    # Scaling every torque and inertia alike changes nothing that a sensor sees.
    assert "inertia" in found.undetermined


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


def test_one_fall_is_too_little_and_the_fit_says_so():
    assert "more runs" in fit_plant(load_task("motorcycle"), falls(1)).doubt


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
