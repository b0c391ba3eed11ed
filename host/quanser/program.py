"""Build the program with ziglang, so that a lab needs no compiler, and run it."""

import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from rl2mcu.codegen.zig import WARNINGS_AS_ERRORS, compile_c
from rl2mcu.errors import CheckError, InputError
from rl2mcu.host.quanser.settings import settings_path

FLAGS = ("-std=gnu99", "-O2", "-s", "-Isrc", "-Isrc/core", "-Isrc/policy", *WARNINGS_AS_ERRORS)
WINDOWS_FLAGS = ("-target", "x86_64-windows-gnu", "-lws2_32")
POSIX_FLAGS = ("-ldl", "-lm")


def build_program(files: Mapping[str, str], *, windows: bool = sys.platform == "win32") -> Path:
    """From a project's files, by their paths within it."""
    if windows:
        return compile_c(files, [*FLAGS, *WINDOWS_FLAGS], "quanser.exe")
    return compile_c(files, [*FLAGS, *POSIX_FLAGS], "quanser")


class Program:
    """The program, running with its motors off until a host arms it at `port`.

    It never outlives this process: when that ends, however it ends, it lands the rig and exits.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.process = subprocess.Popen(
            [path, "--child"],
            cwd=settings_path().parent,  # where it keeps what it stores
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )
        assert self.process.stdout
        self.port: str = self.process.stdout.readline().strip()
        if not self.port:
            raise InputError(f"{self.process.communicate()[1].strip()} ({settings_path()})")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def wait(self) -> None:
        """Until it exits, as it does after Ctrl-C. Raises CheckError if it lost its card."""
        if self.process.wait():
            assert self.process.stderr
            raise CheckError(self.process.stderr.read().strip() or "the program was killed")

    def stop(self) -> None:
        """Land the rig if it flies, and wait for the program to exit."""
        assert self.process.stdin
        self.process.stdin.close()
        with self.process:
            self.process.wait()
