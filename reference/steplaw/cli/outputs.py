"""Files that a command writes: checked before the work, and replaced only when they are whole."""

import os
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from steplaw.atomic import replacing
from steplaw.errors import CheckError


def require_writable(path: Path | None, inputs: Iterable[str | Path | None] = ()) -> None:
    """`inputs` may hold words that are no files."""
    if path is None or _is_stream(path):
        return
    target = path.resolve()
    if target.is_dir() or not target.parent.is_dir():
        why = "it is a directory" if path.is_dir() else f"there is no directory {path.parent}"
        raise CheckError(f"cannot write {path}: {why}")
    for each in filter(None, inputs):
        if path.exists() and os.path.isfile(each) and path.samefile(each):
            raise CheckError(
                f"the output would overwrite {path}, which is an input; name another file"
            )
    if path.exists() and not os.access(path, os.W_OK):
        raise CheckError(f"cannot write {path}: it is read-only")
    try:
        with TemporaryDirectory(dir=target.parent):
            pass
    except OSError as error:
        raise CheckError(f"cannot write {path}: {error.strerror}") from error


def write(path: Path, pieces: Iterable[str]) -> None:
    place = nullcontext(path) if _is_stream(path) else replacing(path)
    with place as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(pieces)


def _is_stream(path: Path) -> bool:
    """A pipe or a device, such as /dev/stdout, must be written to and not replaced."""
    is_descriptor = str(path).startswith(("/dev/std", "/dev/fd/"))
    return is_descriptor or (path.exists() and not path.is_file() and not path.is_dir())
