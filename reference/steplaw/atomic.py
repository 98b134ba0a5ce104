"""Replaces a file in one step."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

AnyPath: TypeAlias = str | os.PathLike[str]


@contextmanager
def replacing(path: AnyPath) -> Iterator[Path]:
    """Yields a draft to write. It takes the place of `path` only once it is whole and on disk."""
    target = Path(path).resolve()  # a symbolic link stays one
    with TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as scratch:
        draft = Path(scratch, target.name)
        draft.touch()
        mode = (target if target.exists() else draft).stat().st_mode
        yield draft
        draft.chmod(mode)  # safetensors makes its files private to their owner
        _sync(draft)
        draft.replace(target)
    if os.name == "posix":  # elsewhere a directory cannot be opened
        _sync(target.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
    try:
        if sys.platform == "darwin":  # its fsync leaves the data in the drive's cache
            import fcntl

            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        else:
            os.fsync(descriptor)
    finally:
        os.close(descriptor)
