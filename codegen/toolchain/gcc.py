"""Link C with one of the user's cross compilers."""

import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from shutil import which
from tempfile import TemporaryDirectory

from rl2mcu.cache import CacheEntry
from rl2mcu.errors import CheckError, InputError


def link_with_gcc(
    gcc: str, files: Mapping[str, str], flags: Sequence[str]
) -> tuple[bytes, list[int]]:
    """The ELF file, and with -fstack-usage the stack of each function, the deepest first."""
    if not (program := which(gcc)):
        raise InputError(f"{gcc} is not installed, or not on the PATH")
    compiler = program, Path(program).stat().st_mtime_ns
    entry = CacheEntry("linked", (sorted(files.items()), [*flags], compiler), "frames-and-image")
    if not (linked := entry.read()):
        entry.write(linked := _linked(gcc, files, flags))
    frames, _, image = linked.partition(b"\n")
    return image, sorted(map(int, frames.split()), reverse=True)


def _linked(gcc: str, files: Mapping[str, str], flags: Sequence[str]) -> bytes:
    with TemporaryDirectory() as scratch:
        for name, text in files.items():
            Path(scratch, name).write_text(text, encoding="utf-8")
        sources = [name for name in files if name.endswith((".c", ".cpp"))]
        command = [gcc, "-I.", *flags, *sources, "-lm", "-o", "image.elf"]
        done = subprocess.run(command, cwd=scratch, capture_output=True, errors="replace")
        if done.returncode:
            raise CheckError(f"{gcc} could not build the C:\n{done.stderr[-4000:]}")
        usage = b"".join(path.read_bytes() for path in Path(scratch).glob("*.su"))
        frames = b" ".join(re.findall(rb"\t(\d+)\t", usage))
        return frames + b"\n" + Path(scratch, "image.elf").read_bytes()
