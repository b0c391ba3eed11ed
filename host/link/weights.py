"""Putting a policy on a board that already has the code for it."""

from rl2mcu.codegen.actor import Actor
from rl2mcu.codegen.export import Export, export_for_shape
from rl2mcu.errors import InputError
from rl2mcu.firmware.protocol import AVR_CHUNK
from rl2mcu.host.link.conversation import Identity


def export_for(identity: Identity, actor: Actor) -> Export:
    """The export of `actor` that the board's code can run, whichever way that was generated."""
    cpus = ["avr"] if identity.chunk == AVR_CHUNK else ["cortex-m0plus", "portable"]
    exported = export_for_shape(actor, identity.policy_shape, cpus, held=identity.policy_hash)
    if exported is None:
        problem = f"the board's code is for a policy of another shape than {actor.origin}"
    elif exported.hash != identity.policy_hash and not identity.takes_uploads:
        problem = f"the board holds another policy, and has no room to be sent {actor.origin}"
    else:
        return exported
    raise InputError(f"{problem}: flash it, or run it with --on host")
