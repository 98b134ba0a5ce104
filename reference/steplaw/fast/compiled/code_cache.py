"""Machine code on disk. Whoever can write here can run code as the user, so only the user may."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

_DIGEST_BYTES = sha256().digest_size
_NO_CACHE = (OSError, RuntimeError)  # the second where the user has no home


def read(name: str) -> bytes | None:
    with (
        suppress(*_NO_CACHE),
        _private_folder() as folder,
        open(name, "rb", opener=partial(os.open, dir_fd=folder)) as file,
    ):
        _require_private(file.fileno())
        digest, code = file.read(_DIGEST_BYTES), file.read()
        if digest == _digest(name, code):
            return code
    return None


def write(name: str, code: bytes) -> None:
    with suppress(*_NO_CACHE), _private_folder() as folder:
        draft = f".{uuid4().hex}"
        with open(draft, "xb", opener=partial(os.open, mode=0o600, dir_fd=folder)) as file:
            file.write(_digest(name, code) + code)
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)


def _digest(name: str, code: bytes) -> bytes:
    """It starts each file, so that neither damaged code nor another entry's is ever run."""
    return sha256(name.encode() + code).digest()


@contextmanager
def _private_folder() -> Iterator[int]:
    """As a descriptor, so that nobody can put another in its place once it has been checked."""
    if os.name != "posix":
        raise PermissionError("who may write there cannot be told")
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "steplaw", "loops-2")
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        _require_private(folder)
        yield folder
    finally:
        os.close(folder)


def _require_private(descriptor: int) -> None:
    status = os.fstat(descriptor)
    if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError("another user can write there")
