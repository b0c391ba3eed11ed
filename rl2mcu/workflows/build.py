"""Build a generated project with PlatformIO, and check the image against the board."""

from dataclasses import dataclass
from pathlib import Path

from rl2mcu.errors import CheckError, InputError
from rl2mcu.firmware.boards import Board, board_named
from rl2mcu.host.image import Image, read_image
from rl2mcu.host.platformio.settings import SETTINGS_FILE, boards_of
from rl2mcu.host.platformio.tool import compile_project

LEAST_STACK_BYTES = 256


@dataclass(frozen=True)
class Built:
    board: str
    firmware: Path
    flash_bytes: int
    ram_bytes: int
    """Static data, as the linker counts it."""
    warnings: tuple[str, ...]
    """The compiler's, about the project's own files."""


def build(project: str | Path, *, offline: bool = False) -> Built:
    """`offline` uses the system's AVR toolchain, where PlatformIO would download its own."""
    project = Path(project)
    if not (names := boards_of(project)):
        raise InputError(
            f"{project} has no {SETTINGS_FILE} for one of our boards: "
            "make a project with `rl2mcu generate POLICY --board BOARD -o DIR`"
        )
    board = board_named(names[0])
    firmware, warnings = compile_project(project, board, offline=offline)
    image = read_image(firmware)
    _check_ram(image, board)
    return Built(board.name, firmware, image.flash_bytes, image.ram_bytes, warnings)


def _check_ram(image: Image, board: Board) -> None:
    """PlatformIO passes an image whose data leaves no room for the stack."""
    room = board.chip.ram_bytes - board.chip.core_heap_bytes - LEAST_STACK_BYTES
    if image.ram_bytes > room:
        raise CheckError(
            f"the firmware needs {image.ram_bytes - room} bytes of RAM more than the {board.name} "
            "has beside its stack: use a smaller policy or driver, or a larger board"
        )
