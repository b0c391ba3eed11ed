"""Controllers to set a policy beside: the classical design for each rig."""

import numpy as np
from numpy.typing import NDArray

from rl2mcu.controller import Controller
from rl2mcu.rig import Floats, Rig, bounds
from rl2mcu.trainer.plants.quadrotor import GRAVITY, thrust
from rl2mcu.trainer.task import Task


class Idle:
    """The rig switched off."""

    def __init__(self, rig: Rig) -> None:
        self._safe = np.array([signal.safe for signal in rig.outputs], np.float32)

    def reset(self, count: int = 1) -> None:
        pass

    def step(self, readings: Floats) -> Floats:
        return np.tile(self._safe, (len(readings), 1))


class Exploring:
    """A policy with the noise of training left on: `spread` is [outputs, actions]."""

    def __init__(self, policy: Controller, rig: Rig, spread: Floats) -> None:
        self._policy, self._rig, self._spread = policy, rig, spread

    def reset(self, count: int = 1) -> None:
        self._policy.reset(count)
        self._random = np.random.default_rng(0)

    def step(self, readings: Floats) -> Floats:
        noise = self._random.standard_normal((len(readings), self._spread.shape[1]))
        return _limited(self._policy.step(readings) + noise @ self._spread.T, self._rig)


class KitGains:
    """The Arduino Engineering Kit's PD law, with its filter on wheel speed."""

    GAINS = np.array([60, 4, 0.015])
    WHEEL_FILTER_SECONDS = 0.1

    def __init__(self, rig: Rig) -> None:
        self._rig = rig

    def reset(self, count: int = 1) -> None:
        self._wheel = np.zeros(count)

    def step(self, readings: Floats) -> Floats:
        self._wheel += (readings[:, 2] - self._wheel) * self._rig.period / self.WHEEL_FILTER_SECONDS
        duty = np.column_stack([readings[:, :2], self._wheel]) @ self.GAINS
        return _limited(duty[:, None], self._rig)


class QuanserLqr:
    """Quanser's design, with its integrator, rate filter, command limit and hover voltage.

    The travel terms are left out, as these tasks command pitch and let travel go free.
    """

    ANGLE_GAINS, RATE_GAINS, INTEGRAL_GAIN = np.array([37.67, 13.21]), np.array([20.95, 4.769]), 10
    FILTER_FREQUENCY, FILTER_DAMPING = 2 * np.pi * 20, 0.9
    COMMAND_RATE = np.radians(45)

    def __init__(self, task: Task) -> None:
        from scipy.linalg import expm

        self._rig, parameters = task.rig, task.parameters
        self._hover = parameters["mass"] * GRAVITY / (2 * parameters["force_constant"])
        frequency = self.FILTER_FREQUENCY
        filtering = np.array([[0, 1], [-(frequency**2), -2 * self.FILTER_DAMPING * frequency]])
        self._filter = expm(filtering * task.rig.period)

    def reset(self, count: int = 1) -> None:
        self._started = False
        self._integral, self._rates = np.zeros(count), np.zeros((count, 2))

    def step(self, readings: Floats) -> Floats:
        angles, targets, period = readings[:, :2], readings[:, 2:4], self._rig.period
        if not self._started:
            self._started, self._smooth, self._command = True, angles.copy(), angles.copy()
        lag, self._rates = np.tensordot(self._filter, [self._smooth - angles, self._rates], 1)
        self._smooth = angles + lag
        stride = self.COMMAND_RATE * period
        self._command += np.clip(targets - self._command, -stride, stride)
        errors = self._command - angles
        self._integral += errors[:, 0] * period
        lift, twist = (self.ANGLE_GAINS * errors - self.RATE_GAINS * self._rates).T
        lift += self._hover + self.INTEGRAL_GAIN * self._integral
        return _limited(np.column_stack([lift + twist, lift - twist]), self._rig)


class Geometric:
    """Points the thrust where a PID law on position wants it; heading is only damped."""

    POSITION, VELOCITY, INTEGRAL, TILT, RATE = 8.0, 4.5, 5.0, 130.0, np.array([18.0, 18.0, 2.0])
    INTEGRATED_WITHIN, STRONGEST_PULL = 0.3, 7.0
    PWM = np.linspace(0, 100, 201)

    def __init__(self, task: Task) -> None:
        self._rig, parameters = task.rig, task.parameters
        self._mass = parameters["mass"]
        self._inertia = np.array([parameters[f"{x}_inertia"] for x in ("roll", "pitch", "yaw")])
        hover = np.interp(self._mass * GRAVITY / 4, thrust(self.PWM), self.PWM)
        yaw_arm = parameters["yaw_torque"] / (thrust(hover + 0.5) - thrust(hover - 0.5))
        signs = np.array([[1, 1, 1, 1], [1, 1, -1, -1], [-1, 1, 1, -1], [1, -1, 1, -1]])
        arms = np.array([1, parameters["arm"], parameters["arm"], yaw_arm])
        self._forces_per_wrench = np.linalg.inv(arms[:, None] * signs).T

    def reset(self, count: int = 1) -> None:
        self._integral = np.zeros((count, 3))

    def step(self, readings: Floats) -> Floats:
        error, rotation, velocity, rates = np.hsplit(readings, [3, 12, 15])
        near = np.clip(error, -self.INTEGRATED_WITHIN, self.INTEGRATED_WITHIN)
        self._integral += near * self._rig.period
        pull = -self.POSITION * error - self.VELOCITY * velocity - self.INTEGRAL * self._integral
        wanted = np.clip(pull, -self.STRONGEST_PULL, self.STRONGEST_PULL) + np.array(
            [0, 0, GRAVITY]
        )
        in_body = np.einsum("nij,ni->nj", rotation.reshape(-1, 3, 3), wanted)
        turn = np.cross([0, 0, 1], in_body / np.linalg.norm(in_body, axis=1, keepdims=True))
        torque = self._inertia * (self.TILT * turn - self.RATE * rates)
        lift = self._mass * np.maximum(in_body[:, 2], GRAVITY / 2)
        forces = np.column_stack([lift, torque]) @ self._forces_per_wrench
        return _limited(np.interp(forces, thrust(self.PWM), self.PWM), self._rig)


def _limited(commands: NDArray[np.floating], rig: Rig) -> Floats:
    return np.asarray(np.clip(commands, *bounds(rig.outputs)), np.float32)
