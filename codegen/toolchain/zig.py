"""Compile C with the Clang inside ziglang, so that users need no compiler of their own."""

import io
import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import ziglang

from rl2mcu.cache import CacheEntry
from rl2mcu.errors import CheckError

WARNINGS_AS_ERRORS = ("-Wall", "-Wextra", "-Werror")
_ZIG = str(Path(ziglang.__file__).with_name("zig"))
_NO_COMPILER_RT = ("-rtlib=none", "-Wl,-z,defs")
_SAME_LIBRARIES = ("-D", "-I", "-W", "-std", "-flto", "-ffunction-sections", "-fdata-sections")
"""Flags that begin so do not change the run-time libraries that zig builds."""


def compile_c(files: Mapping[str, str], flags: Sequence[str], output: str) -> Path:
    """Compile and link the `.c` among `files` (relative path to text), once for each content."""
    entry = CacheEntry("compiled", (sorted(files.items()), [*flags], version("ziglang")), output)
    if product := entry.find():
        return product
    with TemporaryDirectory() as scratch, _libraries(flags) as libraries:
        for name, text in files.items():
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).write_text(text, encoding="utf-8")
        sources = [name for name in files if name.endswith(".c")]
        command = [_ZIG, "cc", "-I.", *sources, *flags, "-o", output]
        caches = {"ZIG_GLOBAL_CACHE_DIR": str(libraries), "ZIG_LOCAL_CACHE_DIR": f"{scratch}/.zig"}
        zig = partial(subprocess.run, cwd=scratch, env=os.environ | caches, capture_output=True)
        # zig takes seconds to build compiler_rt, and most policies call nothing in it.
        built = any(libraries.glob("o/*/*compiler_rt*"))
        if built or zig([*command, *_NO_COMPILER_RT]).returncode:
            done = zig(command, errors="replace")
            if done.returncode:
                raise CheckError(f"the C did not compile:\n{done.stderr[-4000:]}")
        return entry.write(Path(scratch, output).read_bytes())


@contextmanager
def _libraries(flags: Sequence[str]) -> Iterator[Path]:
    """zig builds a target's run-time libraries once, and links what it finds of them unchecked.
    So each call gets a cache of its own, filled from an entry of ours."""
    target = sorted({flag for flag in flags if not flag.startswith(_SAME_LIBRARIES)})
    entry = CacheEntry("zig", (target, _ZIG, version("ziglang")), "libraries.zip")
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if kept := entry.find():
            with ZipFile(kept) as archive:
                archive.extractall(folder)
        before = set(folder.glob("o/*"))
        yield folder
        if set(folder.glob("o/*")) != before:
            with ZipFile(packed := io.BytesIO(), "w") as archive:
                for path in folder.glob("[bho]/**/*"):  # z/ serves only to build them
                    archive.write(path, path.relative_to(folder))
            entry.write(packed.getvalue())
            if kept:
                with suppress(OSError):  # another call may be reading it
                    kept.unlink()
