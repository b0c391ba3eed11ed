"""Which tools this computer has, found out without touching the network."""

import sys
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from platformio.project.config import ProjectConfig

from rl2mcu.codegen.zig import compile_c
from rl2mcu.errors import CheckError
from rl2mcu.firmware.boards import BOARDS, PLATFORM_VERSIONS
from rl2mcu.host.platformio.offline import INSTALL_ADVICE, missing_tools


@dataclass(frozen=True)
class Finding:
    subject: str
    ok: bool | None
    """None for what is absent but not needed."""
    detail: str


def check_tools() -> list[Finding]:
    python = ".".join(map(str, sys.version_info[:3]))
    return [
        Finding("python", True, f"{python}, with rl2mcu {version('rl2mcu')}"),
        _compiler(),
        Finding("platformio", True, version("platformio")),
        *map(_platform, PLATFORM_VERSIONS),
        _system_avr(),
    ]


def _compiler() -> Finding:
    try:
        compile_c({"one.c": "int one(void) { return 1; }\n"}, ["-c"], "one.o")
    except CheckError as error:
        return Finding("compiler", False, f"`pip install --force-reinstall ziglang`, as {error}")
    return Finding("compiler", True, f"ziglang {version('ziglang')}, for the virtual board")


def _platform(name: str) -> Finding:
    boards = ", ".join(board.name for board in BOARDS.values() if board.chip.platform == name)
    if any(Path(ProjectConfig().get("platformio", "platforms_dir")).glob(f"{name}*")):
        return Finding(name, True, f"installed, for {boards}")
    return Finding(name, None, f"the first build for {boards} downloads it, so needs a network")


def _system_avr() -> Finding:
    if missing := missing_tools(to_upload=True):
        return Finding("--offline", None, f"needs {', '.join(missing)}: {INSTALL_ADVICE}")
    return Finding("--offline", True, "the system has avr-gcc, avrdude and the Arduino AVR core")
