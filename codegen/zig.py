"""Compile C with the Clang inside ziglang, so that users need no compiler of their own."""

import hashlib
import subprocess
import sys
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from rl2mcu.errors import CheckError
from rl2mcu.files import cache_folder

WARNINGS_AS_ERRORS = ("-Wall", "-Wextra", "-Werror")


def compile_c(files: Mapping[str, str], flags: Sequence[str], output: str) -> Path:
    """Compile and link the `.c` among `files` (relative path to text), once for each content."""
    recipe = repr((sorted(files.items()), list(flags), version("ziglang")))
    cache = cache_folder("compiled")
    product = cache / f"{hashlib.sha256(recipe.encode()).hexdigest()[:24]}-{output}"
    if product.exists():
        return product
    with TemporaryDirectory(dir=cache) as scratch:
        for name, text in files.items():
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).write_text(text, encoding="utf-8")
        sources = [name for name in files if name.endswith(".c")]
        command = [sys.executable, "-m", "ziglang", "cc", "-I.", *sources, *flags, "-o", output]
        done = subprocess.run(command, cwd=scratch, capture_output=True, errors="replace")
        if done.returncode:
            raise CheckError(f"the C did not compile:\n{done.stderr[-4000:]}")
        Path(scratch, output).replace(product)
    return product
