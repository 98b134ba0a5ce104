"""Keeps a copy of a case's memory on a device.

A whole allocation is copied, and not only a tensor's cells. So the guards, the strides, the
misalignment and the sharing are the same there, and a stray write comes back to be seen.
"""

from typing import Any
from weakref import ref

import numpy as np

from steplaw.numbers.arrays import Array
from steplaw.running.memory import ALIGNMENT
from steplaw.subjects.devices.libraries import ArrayLibrary, DeviceLibrary, on_host
from steplaw.subjects.peers import call_subject


class Mirror:
    def __init__(self, library: ArrayLibrary) -> None:
        self._library = library
        # An allocation is mirrored for as long as the oracle keeps it, and so watches it.
        self._buffers: list[tuple[ref[Array], object]] = []

    def lend(self, view: Array) -> Any:
        """The same tensor in the library, with the values that it has now."""
        library = self._library
        if not (isinstance(library, DeviceLibrary) and library.is_mirrored):
            return library.shared(view)
        owner = _owner_of(view)
        content = _aligned_bytes(owner)
        buffer = next((each for known, each in self._buffers if known() is owner), None)
        if buffer is None:
            buffer = library.allocated(content.size)
            self._buffers.append((ref(owner), buffer))
        library.write(buffer, content)
        return library.view(buffer, view.ctypes.data - content.ctypes.data, view)

    def lend_all(self, views: list[Array]) -> list[object]:
        """One that is listed twice stays one object."""
        once = {id(view): self.lend(view) for view in views}
        return [once[id(view)] for view in views]

    def refresh(self) -> None:
        """Sends whatever the caller has written."""
        for known, buffer in self._buffers:
            if (owner := known()) is not None and isinstance(self._library, DeviceLibrary):
                self._library.write(buffer, _aligned_bytes(owner))

    def collect(self) -> None:
        """Brings back whatever the subject has written. A device reports a kernel's error late."""
        call_subject(self._library.wait)
        self._buffers = [(known, each) for known, each in self._buffers if known() is not None]
        for known, buffer in self._buffers:
            if (owner := known()) is not None:
                _aligned_bytes(owner)[...] = on_host(buffer)


def _owner_of(view: Array) -> Array:
    owner, base = view, view.base
    while base is not None:
        owner = base if isinstance(base, np.ndarray) else owner
        base = getattr(base, "base", None)
    return owner


def _aligned_bytes(owner: Array) -> Array:
    """A device aligns what it allocates, so offsets from here keep their alignment."""
    content = owner.reshape(-1).view(np.uint8)
    content = content[-content.ctypes.data % ALIGNMENT :]
    return content[: content.size - content.size % 8]  # whole cells of any format
