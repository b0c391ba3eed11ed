"""Run PlatformIO, and turn the ways that it fails into a cause and a cure."""

import configparser
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread

from platformio import __registry_mirror_hosts__

from rl2mcu.errors import CheckError, InputError
from rl2mcu.terminal import say

NETWORK_PATIENCE_S = 5.0
SHOWN_LINES = 25
SETTINGS_FILE = "platformio.ini"
BUILD_FOLDER = Path(".pio", "build")
NEEDS_ROSETTA = (
    "PlatformIO's compilers and uploaders are built for Intel Macs, so Apple silicon needs "
    "Rosetta: run `softwareupdate --install-rosetta`"
)

_DOWNLOAD = re.compile(r"\w+ Manager: Installing (?!.*://)(\S+)")
_OUR_WARNING = re.compile(r"src[/\\].*: warning: ")
_FOR_ANOTHER_CPU = re.compile(r"bad CPU type in executable", re.IGNORECASE)
_TROUBLE = re.compile(
    r"\berror\b|undefined reference|multiple definition|cannot find|overflowed|will not fit",
    re.IGNORECASE,
)


def environments_of(project: Path) -> list[str]:
    settings = configparser.ConfigParser(strict=False, interpolation=None)
    try:
        settings.read(project / SETTINGS_FILE, encoding="utf-8-sig")
    except (configparser.Error, UnicodeDecodeError) as error:
        raise InputError(f"{project / SETTINGS_FILE} cannot be read: {error}") from None
    return [section.removeprefix("env:") for section in settings.sections()]


@dataclass(frozen=True)
class PlatformIO:
    environment: str
    core: Path | None = None
    """A folder of platforms and tools, in place of the user's own."""
    could_be_offline: bool = False

    def build(self, project: Path) -> tuple[str, ...]:
        """Returns the compiler's warnings about the project's own files."""
        status, lines = self._run(project)
        if status:
            raise CheckError(f"{project} did not build:\n{_trouble(lines)}")
        return tuple(dict.fromkeys(line.rstrip() for line in lines if _OUR_WARNING.match(line)))

    def upload(self, project: Path, port: str, cure: str) -> None:
        status, lines = self._run(project, "--target", "upload", "--upload-port", port)
        if status:
            raise CheckError(
                f"{_trouble(lines)}\nthe upload to the {self.environment} failed: {cure}"
            )

    def _run(self, project: Path, *arguments: str) -> tuple[int, list[str]]:
        if "$" in str(project.absolute()):
            raise InputError(
                f"PlatformIO takes the $ in {project.absolute()} for a variable: rename it"
            )
        variables = os.environ | {
            "PLATFORMIO_SETTING_ENABLE_TELEMETRY": "no",
            "PLATFORMIO_DISABLE_UPGRADE_CHECK": "true",
            "PLATFORMIO_BUILD_DIR": str(project.absolute() / BUILD_FOLDER),
            "PLATFORMIO_NO_ANSI": "true",
            "PYTHONIOENCODING": "utf-8",
            "PYTHONUNBUFFERED": "1",
        }
        if self.core:
            variables["PLATFORMIO_CORE_DIR"] = str(self.core)
        where = "--project-dir", str(project.absolute()), "--environment", self.environment
        lines = []
        with subprocess.Popen(
            [sys.executable, "-m", "platformio", "run", *where, *arguments],
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as pio:
            for line in pio.stdout or ():
                lines.append(line)
                if download := _DOWNLOAD.match(line):
                    # Left to itself, PlatformIO tries for a minute and then gives no reason.
                    if not _registry_answers():
                        pio.kill()
                        raise InputError(self._no_network(download[1]))
                    say(f"PlatformIO is downloading {download[1]}, this once")
        if pio.returncode and any(map(_FOR_ANOTHER_CPU.search, lines)):
            raise InputError(NEEDS_ROSETTA)
        return pio.returncode, lines

    def _no_network(self, package: str) -> str:
        cure = "connect to the internet for this one build (behind a proxy, set HTTPS_PROXY)"
        if self.could_be_offline:
            cure += ", or add --offline to build with the tools that are here"
        return f"no network: PlatformIO has to download {package} and cannot; {cure}"


def _registry_answers() -> bool:
    import requests  # slow to load, and seldom needed

    answered = Event()

    def ask() -> None:
        for host in __registry_mirror_hosts__:
            try:
                requests.head(f"https://{host}", timeout=NETWORK_PATIENCE_S / 2)
            except requests.RequestException:
                continue
            answered.set()
            return

    # In a thread, because looking up a name obeys no timeout.
    asking = Thread(target=ask, daemon=True)
    asking.start()
    asking.join(NETWORK_PATIENCE_S)
    return answered.is_set()


def _trouble(lines: list[str]) -> str:
    """From the first line that complains, or else the last lines."""
    complaints = (number for number, line in enumerate(lines) if _TROUBLE.search(line))
    first = next(complaints, max(len(lines) - SHOWN_LINES, 0))
    return "".join(lines[first : first + SHOWN_LINES]).rstrip()
