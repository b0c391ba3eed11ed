"""Each kit's drivers against the device models, and rigs of other kinds."""

import math

import numpy as np
import pytest

from rl2mcu.codegen.export import export
from rl2mcu.codegen.importers import load_actor
from rl2mcu.firmware.kits import KITS
from rl2mcu.firmware.protocol import Mode, Reason, State
from rl2mcu.host.link.link import connect
from rl2mcu.host.virtual.bench import Fault
from rl2mcu.host.virtual.board import VirtualBoard
from rl2mcu.host.virtual.carrier import Charger
from rl2mcu.host.virtual.motorcycle import IMU_ADDRESS
from tests.firmware.desk import (
    armed,
    board_for,
    confirmed,
    is_off,
    linear_policy,
    ready,
    run_until,
    running,
    stays_off,
    task_named,
    ticks,
)


@pytest.mark.parametrize("kit", ["rev2", "mkr-encoder", "h-bridge"])
def test_each_kit_with_an_encoder_balances_for_a_minute_through_a_push(kit):
    board = running(board_for("motorcycle", kit=confirmed(KITS[kit]), seed=1))
    for strength in (1, -1, 1):
        board.run(20)
        board.bench.push(strength)
    assert board.bench.upright_s > 59.9


# As the kits' own models have it: the pin that a positive duty drives, then the signs of
# the IMU's roll, its Y gyro and the encoder when lean, its rate and the wheel's speed are positive.
@pytest.mark.parametrize(
    ("kit", "pin", "signs"), [("rev2", 3, [-1, 1, -1]), ("mkr-encoder", 2, [1, -1, 1])]
)
def test_pins_and_signs_are_those_of_the_kit(kit, pin, signs):
    board = board_for("motorcycle", kit=KITS[kit])
    link, bench = armed(board, Mode.PROBE), board.bench
    bench.hand.hold(0.4)
    total = 0
    for _ in range(25):
        total += link.tick().readings
        link.act([0.3])
    assert (total > 0).all()
    assert np.sign([bench.imu.roll, bench.imu.gyro_y, bench.coprocessor.count]).tolist() == signs
    assert bench.pins == pytest.approx({pin: 0.3, 5 - pin: 0}, abs=1e-4)


def test_the_tachometer_reads_speed_without_direction_and_falls_to_zero():
    board = board_for("motorcycle-rev1")
    link, simulation = armed(board, Mode.PROBE), board.bench.simulation
    for speed in (30, -200, 650, 0):
        for _ in range(70):
            simulation["wheel_speed"] = speed
            tick = link.tick()
            link.act([speed / 2000])
        assert tick.readings[2] == pytest.approx(abs(speed), rel=0.01)


def test_the_charger_is_set_up_and_the_carrier_is_pinged():
    board = running(board_for("motorcycle"))
    assert board.bench.devices[Charger.address].registers == {
        0: 0x06, 1: 0x1B, 2: 0x00, 4: 0x9E, 5: 0x8A
    }  # fmt: skip
    board.run(11)
    assert board.micros - board.bench.coprocessor.pinged_at < 300_000
    assert connect(board).tick().battery == pytest.approx(4.1, abs=0.01)


def test_the_imu_is_found_at_its_other_address():
    board = board_for("motorcycle")
    board.bench.devices[IMU_ADDRESS + 1] = board.bench.devices.pop(IMU_ADDRESS)
    running(board).run(3)
    assert board.bench.upright_s > 2.9


def test_an_imu_left_in_radians_by_another_sketch_is_reset():
    board = board_for("motorcycle")
    board.bench.hand.hold(0.3)
    board.stall(math.inf)
    board.run(0.1)
    board.bench.imu.registers[0x3B], board.bench.imu.registers[0x3D] = 0x06, 0x08
    board.run(3)
    assert connect(board).tick().readings[0] == pytest.approx(0.3, abs=2e-3)


def test_a_float_policy_balances_too():
    code = export(load_actor(linear_policy("motorcycle")), floating=True)
    board = running(VirtualBoard(code, task_named("motorcycle")))
    board.run(5)
    assert board.bench.upright_s > 4.9


def test_a_custom_rig_runs_on_its_plant_and_never_arms_itself():
    board = board_for("pendulum")
    assert stays_off(board, 5)
    link = armed(board)
    for _ in range(100):
        tick = link.tick()
        assert tick.readings == pytest.approx(board.bench.simulation.readings[0], abs=1e-5)
        assert board.bench.commands == pytest.approx([1 + tick.readings[0] / 2], abs=1e-3)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [(Fault.SENSOR_SILENT, Reason.SENSOR_FAILED), (Fault.SENSOR_WILD, Reason.SENSOR_IMPLAUSIBLE)],
)
def test_a_custom_sensor_that_fails_or_gives_no_number_stops_the_rig(fault, reason):
    board = board_for("pendulum")
    link = connect(board)
    for count in range(1, 20):
        ready(link).arm()
        ticks(link, count)
        assert not is_off(board)
        board.bench.faults.add(fault)
        assert run_until(board, lambda: is_off(board)) <= board.rig.period
        assert (board.state, board.reason) == (State.FAULT, reason)
        board.bench.faults.clear()
