"""The example's driver, compiled for this computer against a model of the QFLEX 2's packet."""

import ctypes
import math
import subprocess
from pathlib import Path

import pytest

from rl2mcu.host.firmware_sources import read_folder
from rl2mcu.host.firmware_sources.rig_header import positions
from rl2mcu.trainer.task import load_task

EXAMPLE = Path(__file__).parents[2] / "examples/rotary_pendulum"
PACKET = ctypes.c_uint8 * 17
ARDUINO = """
#include <math.h>
#include <stdint.h>
#include <string.h>
enum { LOW, HIGH, OUTPUT, MSBFIRST, SPI_MODE2 };
inline void digitalWrite(int, int) {}
inline void pinMode(int, int) {}
uint8_t sent[17], reply[17];
struct SPISettings { SPISettings(long, int, int) {} };
struct {
    void begin() {}
    void beginTransaction(SPISettings) {}
    void endTransaction() {}
    void transfer(void *bytes, size_t n) { memcpy(sent, bytes, n); memcpy(bytes, reply, n); }
} SPI;
"""


class Qube:
    def __init__(self, library):
        self.driver = ctypes.CDLL(str(library))
        self.driver.read_sensors.restype = ctypes.c_bool
        self.sent, self.reply = (PACKET.in_dll(self.driver, name) for name in ("sent", "reply"))

    def read(self, arm=0, pendulum=0, module=777, status=0):
        encoders = b"".join(count.to_bytes(3, signed=True) for count in (arm, pendulum))
        self.reply[:12] = module.to_bytes(2) + encoders + bytes([0, 0, 0, status])
        readings = (ctypes.c_float * 5)()
        return list(readings) if self.driver.read_sensors(readings) else None


@pytest.fixture
def qube(tmp_path):
    rig = load_task(EXAMPLE).rig
    places = [*enumerate(positions("IN", rig.readings)), *enumerate(positions("OUT", rig.outputs))]
    defines = [f"-D{name}={at}" for at, name in places] + ["-DRIG_PERIOD_US=10000"]
    headers = {"Arduino.h": ARDUINO, "SPI.h": "", "rig.h": ""}
    for name, text in (headers | {"my_rig.h": read_folder("drivers")["my_rig.h"]}).items():
        (tmp_path / name).write_text(text)
    flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", f"-I{tmp_path}", *defines]
    subprocess.run(["g++", *flags, EXAMPLE / "driver.cpp", "-o", tmp_path / "qube.so"], check=True)
    return Qube(tmp_path / "qube.so")


def test_a_restart_of_the_arduino_keeps_the_zero(qube):
    assert qube.read(pendulum=512)[1:3] == pytest.approx([0, 1], abs=1e-5)
    assert qube.sent[2] == 0x1F


def test_a_stall_is_cleared_by_turning_the_amplifier_off(qube):
    qube.driver.write_actuators(ctypes.byref(ctypes.c_float(0)))
    amplifier_on = []
    for status in (4, 4, 0, 0):
        assert (qube.read(status=status) is None) == bool(status)
        amplifier_on.append(qube.sent[15] >> 7)
    assert amplifier_on == [1, 0, 0, 1]


def test_counts_become_angles_and_rates(qube):
    qube.read(arm=-510, pendulum=-2048 - 515)
    rate = math.tau / 2048 / 0.01
    expected = [math.pi / 2, 0, -1, 2 * rate, 3 * rate]
    assert qube.read(arm=-512, pendulum=-2048 - 512) == pytest.approx(expected, abs=1e-5)
    assert qube.read(module=0xFFFF) is None
    assert qube.read(status=1) is None


@pytest.mark.parametrize(("volts", "word"), [(0, 0x8000), (-6, 0x8000 + 250), (6, 0x10000 - 250)])
def test_the_voltage_is_sent_and_outlasts_a_read(qube, volts, word):
    qube.driver.write_actuators(ctypes.byref(ctypes.c_float(volts)))
    qube.read()
    assert int.from_bytes(bytes(qube.sent[15:])) == word
