"""The PlatformIO project that runs a policy on a board."""

import re
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from rl2mcu.errors import InputError
from rl2mcu.files import write_whole
from rl2mcu.firmware.boards import PLATFORM_VERSIONS, QUANSER, Board, board_named
from rl2mcu.host.firmware_sources import PolicyCode, custom_functions, render
from rl2mcu.host.firmware_sources.rig_header import positions
from rl2mcu.host.platformio.edits import write_generation
from rl2mcu.host.platformio.layout import POLICY_FOLDER, shared_files
from rl2mcu.host.platformio.settings import SETTINGS_FILE, boards_of
from rl2mcu.host.quanser.project import project_files as quanser_files
from rl2mcu.rig import Rig

DRIVERS = ("driver.c", "driver.cpp")
UNFILLED_DRIVER = "my_rig.cpp"

_SIGNAL = re.compile(r"\bRIG_(?:IN|OUT)_\w+")
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_CHIP_FILES = {"atmelsam": "samd21.cpp", "atmelavr": "avr.cpp"}


@dataclass(frozen=True)
class Project:
    folder: Path
    board: str
    kept: tuple[str, ...]
    """Files that were left as the user has edited them."""
    notes: tuple[str, ...]
    """What the user should know, a line each."""


def cpu_for(board_name: str) -> str:
    return "portable" if board_name == QUANSER else board_named(board_name).chip.cpu


def write_project(
    folder: Path, export: PolicyCode, rig: Rig, board_name: str, task_file: str | Path | None = None
) -> Project:
    """A driver that lies beside `task_file` takes the place of the functions to fill in."""
    if board_name == QUANSER:
        files = quanser_files(rig, export)
    else:
        files = _arduino_files(export, rig, board_named(board_name), task_file)
    must_be_current = [name for name in files if name.startswith(POLICY_FOLDER)]
    if board_name not in boards_of(folder):
        must_be_current.append(SETTINGS_FILE)
    remarks = write_generation(folder, files, must_be_current)
    notes = [f"{name}: {remark}." for name, remark in remarks.items()]
    if (unfilled := f"src/{UNFILLED_DRIVER}") in files.keys() - remarks.keys():
        notes.append(f"Fill in the two marked functions of {folder / unfilled}.")
    return Project(folder, board_name, tuple(remarks), tuple(notes))


def _arduino_files(
    export: PolicyCode, rig: Rig, board: Board, task_file: str | Path | None
) -> dict[str, str]:
    kit = board.kit_for(rig.sensors)
    port = resources.files("rl2mcu.firmware") / "ports" / "arduino"
    sketch = ["main.cpp", "sketch.h", _CHIP_FILES[board.chip.platform]]
    if kit:
        sketch.append("motorcycle_pins.cpp")
    driver = (
        {} if kit else _users_driver(task_file, rig) or {UNFILLED_DRIVER: custom_functions(rig)}
    )
    context = {
        "board": board,
        "platform_version": PLATFORM_VERSIONS[board.chip.platform],
        "kit": kit,
        "driver": next(iter(driver), None),
    }
    return {
        **{
            name: render(__package__, f"{name}.j2", **context)
            for name in (SETTINGS_FILE, "README.md")
        },
        ".gitignore": ".pio/\n",
        **{f"src/{name}": (port / name).read_text("utf-8") for name in sketch},
        **{f"src/{name}": text for name, text in driver.items()},
        **shared_files(rig, export, board.chip.memory, kit),
    }


def _users_driver(task_file: str | Path | None, rig: Rig) -> dict[str, str]:
    if task_file is None or not (path := Path(task_file)).exists():
        return {}
    folder = path if path.is_dir() else path.parent
    found = [folder / name for name in DRIVERS if (folder / name).is_file()]
    if len(found) > 1:
        raise InputError(f"{folder} holds both {' and '.join(DRIVERS)}: keep one")
    return {path.name: _read_driver(path, rig) for path in found}


def _read_driver(path: Path, rig: Rig) -> str:
    """Refused if it was written for other signals, as after they are renamed in the task."""
    text, blank = path.read_text(encoding="utf-8-sig", errors="replace"), custom_functions(rig)
    known = positions("IN", rig.readings) + positions("OUT", rig.outputs)
    if gone := sorted(set(_SIGNAL.findall(_COMMENT.sub("", text))).difference(known)):
        write_whole(fresh := path.with_name(f"{path.name}.new"), blank)
        raise InputError(
            f"{path} uses {', '.join(gone)}, but the rig's signals are {', '.join(known)}: "
            f"use those names, or replace it with the blank driver that is now in {fresh}"
        )
    return text
