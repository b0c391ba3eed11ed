"""Where rl2mcu keeps what it can rebuild, and how it writes what it must not lose."""

import os
from pathlib import Path
from uuid import uuid4

from platformdirs import user_cache_path


def cache_folder(name: str) -> Path:
    """A folder for rebuildable files. RL2MCU_CACHE moves them all."""
    folder = Path(os.environ.get("RL2MCU_CACHE") or user_cache_path("rl2mcu")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def write_whole(path: Path, content: bytes | str) -> None:
    """Write so that a crash leaves the old file or the new one, never part of either."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid4().hex[:8]}")
    try:
        with draft.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error  # not the draft's name
    finally:
        draft.unlink(missing_ok=True)
