"""Whether a host can answer a board in time."""

import time
from dataclasses import dataclass

import numpy as np

from rl2mcu.errors import InputError
from rl2mcu.host.learning.plan import Pilot
from rl2mcu.host.link.link import Link
from rl2mcu.host.link.ticks import Tick
from rl2mcu.host.link.wires import MachineWire

TRIALS = 100


@dataclass(frozen=True)
class LinkSpeed:
    round_trip_ms: float
    """The median."""
    slow_round_trip_ms: float
    """The 99th percentile."""


def measure_link(link: Link, pilot: Pilot | None, tick: Tick) -> LinkSpeed | None:
    """With a `pilot`, refuse a host that is too slow. A board in this process always waits."""
    if isinstance(link.wire, MachineWire):
        return None
    speed = LinkSpeed(*(1000 * np.quantile(link.round_trips(TRIALS), [0.5, 0.99])).tolist())
    if pilot:
        thinking_ms = 1000 * float(np.median([_seconds_for(pilot, tick) for _ in range(TRIALS)]))
        if speed.round_trip_ms + thinking_ms > 1000 * link.rig.period:
            raise InputError(
                f"this host is too slow for a period of {1000 * link.rig.period:g} ms: a round "
                f"trip takes {speed.round_trip_ms:.1f} ms, and the policy {thinking_ms:.1f} ms. "
                "Learn --on board, or give the task a longer period"
            )
    return speed


def _seconds_for(pilot: Pilot, tick: Tick) -> float:
    began = time.perf_counter()
    pilot(tick)
    return time.perf_counter() - began
