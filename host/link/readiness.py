"""Waiting for a rig that a person must stand up, calibrate or switch on."""

from collections.abc import Callable

from rl2mcu.errors import CheckError
from rl2mcu.firmware.protocol import Mode, Reason
from rl2mcu.host.link.conversation import RefusedError
from rl2mcu.host.link.link import Link
from rl2mcu.terminal import say

PATIENCE_SECONDS = 120.0
BRIEF_SECONDS = 1.5
"""What passes sooner is not worth a word."""


def arm_when_ready(link: Link, mode: Mode, tell: Callable[[str], None] = say) -> None:
    """Tell the user what the board is waiting for, and arm as soon as it allows."""
    told: set[Reason] = set()
    hindrance, since = Reason.NONE, 0
    for count in range(round(PATIENCE_SECONDS / link.rig.period)):
        tick = link.tick()
        if tick.hindrance is not hindrance:
            hindrance, since = tick.hindrance, count
        if hindrance is Reason.SELF_TEST:
            break
        if hindrance is Reason.NONE:
            try:
                link.arm(mode)
                return
            except RefusedError as error:
                if error.reason >= Reason.WRONG_RIG:  # not a matter of waiting
                    raise
        elif hindrance not in told and (count - since) * link.rig.period > BRIEF_SECONDS:
            tell(f"Waiting, as {hindrance.meaning}.")
            told.add(hindrance)
    raise CheckError(f"the board will not arm, as {hindrance.meaning}")
