"""Putting a policy on a board that already has the code for it."""

from collections.abc import Iterator
from contextlib import suppress

from rl2mcu.codegen.actor import Actor
from rl2mcu.codegen.export import Export, export
from rl2mcu.errors import CheckError, InputError
from rl2mcu.firmware.protocol import AVR_CHUNK
from rl2mcu.host.link.conversation import Identity


def export_for(identity: Identity, actor: Actor) -> Export:
    """The export of `actor` that the board's code can run, whichever way that was generated."""
    cpus = ["avr"] if identity.chunk == AVR_CHUNK else ["cortex-m0plus", "portable"]
    fitting = (e for e in _exports(actor, cpus) if e.shape == identity.policy_shape)
    if (exported := next(fitting, None)) is None:
        problem = f"the board's code is for a policy of another shape than {actor.origin}"
    elif exported.hash != identity.policy_hash and not identity.takes_uploads:
        problem = f"the board holds another policy, and has no room to be sent {actor.origin}"
    else:
        return exported
    raise InputError(f"{problem}: flash it, or run it with --on host")


def _exports(actor: Actor, cpus: list[str]) -> Iterator[Export]:
    """The likeliest first."""
    for precise, floating in [(False, False), (True, False), (False, True)]:
        for cpu in cpus:
            with suppress(CheckError):
                yield export(actor, cpu=cpu, precise=precise, floating=floating)
