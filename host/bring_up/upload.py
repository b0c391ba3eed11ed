"""Put a built project on a board without losing what the board has stored."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from rl2mcu.errors import CheckError, InputError
from rl2mcu.firmware.boards import Board
from rl2mcu.host.bring_up.backup import Backup
from rl2mcu.host.link.link import Link, connect
from rl2mcu.host.link.ports import SerialWire, find_port
from rl2mcu.host.link.usb import UsbPort, usb_port, usb_ports, wait_for_return
from rl2mcu.host.link.wires import LinkLostError
from rl2mcu.host.platformio.tool import upload_project
from rl2mcu.terminal import say

WITHOUT_A_BOARD = "With no board, try `rl2mcu run POLICY --port virtual`"
OPENING_SECONDS = 5.0
"""A port that has just appeared may lack its permissions yet, or be held by ModemManager."""


def find_board(board: Board, port: str) -> UsbPort:
    """The port to upload to. Says at once if it is another board's, busy or forbidden."""
    if "://" in port or port == "virtual":
        raise InputError(f"an upload needs a serial device, not {port}. {WITHOUT_A_BOARD}")
    if port == "auto" and not usb_ports():
        raise InputError(
            f"no board is plugged in: connect it with a cable that carries data. {WITHOUT_A_BOARD}"
        )
    if port == "auto":
        matching = [found.device for found in usb_ports() if found.board == board.name]
        port = matching[0] if len(matching) == 1 else find_port()
    found = usb_port(port)
    if found.board not in (None, board.name):
        raise InputError(
            f"the board on {port} is a {found.board}, not a {board.name}: "
            f"use --board {found.board}, or name another --port"
        )
    if not found.in_bootloader:
        SerialWire(found.device).close()
    return found


def upload(
    project: Path, board: Board, port: UsbPort, *, offline: bool
) -> tuple[str, Backup | None]:
    """Returns where the board is now, and the settings that it had."""
    backup = _save(port)
    others = {other.device for other in usb_ports()} - {port.device}
    say(f"Uploading to {port.device}.")
    upload_project(project, board, port.device, offline=offline)
    if not (returned := wait_for_return(board, port, others)):
        raise CheckError(
            f"the upload went through, but the {board.name} did not come back: "
            "press its reset button once, or plug it in again, and flash again"
        )
    if backup is None and returned.serial_number:
        backup = Backup.kept(returned.serial_number)
    return returned.device, backup


@contextmanager
def first_contact(device: str) -> Iterator[Link]:
    deadline = time.monotonic() + OPENING_SECONDS
    while True:
        try:
            link = connect(device)
            break
        except InputError as error:
            if time.monotonic() > deadline:
                raise CheckError(f"the upload went through, but {error}") from error
            time.sleep(0.2)
    with link:
        yield link


def _save(port: UsbPort) -> Backup | None:
    if port.in_bootloader:
        say(
            f"The board on {port.device} is in its bootloader, so its settings cannot be read: "
            "if a flash that failed has saved them, it gets those back."
        )
        return None
    with closing(SerialWire(port.device)) as wire:
        try:
            link = Link(wire)
            link.stop()
            return Backup.take(link, port.serial_number)
        except (LinkLostError, InputError):
            say("No rl2mcu firmware of this version answers, so there are no settings to save.")
            return None
