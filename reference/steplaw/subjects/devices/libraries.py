"""The array libraries. Each constructor uses its device once, so that a missing one shows early."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import numpy as np

from steplaw.numbers.arrays import Array, dtype_of
from steplaw.numbers.formats import BFLOAT16
from steplaw.subjects.devices.versions import require_recent


class ArrayLibrary(ABC):
    name: str

    @abstractmethod
    def shared(self, view: Array) -> object:
        """An array of this library with the same values, on the same memory if that can be."""

    def wait(self) -> None:
        """For the device's work to end. It raises what has gone wrong there."""
        return

    def in_use(self) -> AbstractContextManager[object]:
        """Meanwhile its device is the current one, on which Triton launches kernels."""
        return nullcontext()


class DeviceLibrary(ArrayLibrary):
    """One whose memory can be mirrored. `buffer` is a flat array of bytes on the device."""

    device: Any
    is_mirrored: bool = True

    @abstractmethod
    def allocated(self, size: int) -> object: ...

    @abstractmethod
    def write(self, buffer: object, content: Array) -> None: ...

    @abstractmethod
    def view(self, buffer: object, offset: int, like: Array) -> object:
        """With the dtype, shape and strides of `like`, so many bytes into the buffer."""


class NumPy(ArrayLibrary):
    name = "numpy"

    def __init__(self, device: str | None) -> None:
        if device not in (None, "cpu"):
            raise ValueError("its only device is cpu; choose another library with --arrays")

    def shared(self, view: Array) -> Array:
        return view


class Torch(DeviceLibrary):
    name = "torch"

    def __init__(self, device: str | None) -> None:
        import torch

        require_recent(torch)
        self._torch, self.device, self.is_mirrored = torch, device or "cpu", device is not None
        self.wait()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        kind, _, number = self.device.partition(":")
        module = getattr(self._torch, kind, None)
        with ExitStack() as stack:
            if number and module and hasattr(module, "set_device"):
                stack.callback(module.set_device, module.current_device())
                module.set_device(int(number))
            yield

    def shared(self, view: Array) -> object:
        _require_forward_strides(view)
        words = self._torch.from_numpy(view.view(f"i{view.itemsize}"))  # it takes no bfloat16
        return words.view(getattr(self._torch, view.dtype.name))

    def allocated(self, size: int) -> object:
        return self._torch.empty(size, dtype=self._torch.uint8, device=self.device)

    def write(self, buffer: Any, content: Array) -> None:
        buffer.copy_(self._torch.from_numpy(content))

    def view(self, buffer: Any, offset: int, like: Array) -> Any:
        _require_forward_strides(like)
        dtype = getattr(self._torch, like.dtype.name)
        try:
            self._torch.zeros(1, dtype=dtype, device=self.device)
        except TypeError as error:  # as MPS does for float64
            raise NotImplementedError(f"{self.device} has no {like.dtype.name}") from error
        cells, size = buffer.view(dtype), like.itemsize
        return cells.as_strided(like.shape, [n // size for n in like.strides], offset // size)

    def wait(self) -> None:
        if not self.is_mirrored:
            return
        self._torch.zeros(1, device=self.device).item()
        if self._torch.device(self.device).type != "cpu":  # the subject may have its own streams
            self._torch.accelerator.synchronize(self.device)


class CuPy(DeviceLibrary):
    name = "cupy"

    def __init__(self, device: str | None) -> None:
        import cupy

        kind, number = _kind_and_number(device or "cuda")
        if kind != "cuda":
            raise ValueError("its devices are cuda and cuda:N")
        self._cupy, self.device = cupy, cupy.cuda.Device(number)
        self.device.use()
        self.wait()

    def shared(self, view: Array) -> object:
        return self._cupy.asarray(view)

    def allocated(self, size: int) -> object:
        return self._cupy.empty(size, np.uint8)

    def write(self, buffer: Any, content: Array) -> None:
        buffer.set(content)

    def view(self, buffer: Any, offset: int, like: Array) -> Any:
        return self._cupy.ndarray(like.shape, like.dtype, buffer.data + offset, like.strides)

    def wait(self) -> None:
        self.device.synchronize()


class Jax(ArrayLibrary):
    name = "jax"

    def __init__(self, device: str | None) -> None:
        import jax

        require_recent(jax)
        self._jax, self._device = jax, None
        if device is not None:
            kind, number = _kind_and_number(device)
            self._device = jax.devices(kind)[number]

    def shared(self, view: Array) -> object:
        """Copied, because JAX may share an aligned array, and ours are written afterwards."""
        if not view.flags.c_contiguous:  # it would see a packed copy, and test only the copying
            raise NotImplementedError("JAX has no strided tensors")
        return self._jax.device_put(np.array(view), self._device)

    def wait(self) -> None:
        if self._device is not None:
            self._jax.device_put(np.zeros(1), self._device).block_until_ready()


LIBRARIES: dict[str, Callable[[str | None], ArrayLibrary]] = {
    each.name: each for each in (NumPy, Torch, Jax, CuPy)
}


def on_host(array: Any) -> Array:
    """The values of any library's array."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and isinstance(array, torch.Tensor):
        array = array.detach().cpu()
        if array.dtype == torch.bfloat16:
            return np.asarray(array.view(torch.int16).numpy()).view(dtype_of(BFLOAT16))
        return np.asarray(array.numpy())
    return np.asarray(array.get() if cupy and isinstance(array, cupy.ndarray) else array)


@contextmanager
def float64_in_jax(is_needed: bool) -> Iterator[None]:
    """Without its x64 mode, JAX narrows float64 in silence."""
    jax = sys.modules.get("jax")
    if jax is None or not is_needed or jax.config.jax_enable_x64:
        yield
        return
    jax.config.update("jax_enable_x64", True)
    try:
        yield
    finally:
        jax.config.update("jax_enable_x64", False)


def whole_products_in_jax() -> AbstractContextManager[object]:
    """On an A100 or an H100, JAX would otherwise multiply float32 matrices in TF32."""
    jax = sys.modules.get("jax")
    if jax is None or jax.config.jax_default_matmul_precision is not None:
        return nullcontext()
    whole: AbstractContextManager[object] = jax.default_matmul_precision("float32")
    return whole


def _kind_and_number(device: str) -> tuple[str, int]:
    kind, _, number = device.partition(":")
    return kind, int(number or 0)


def _require_forward_strides(view: Array) -> None:
    if min(view.strides, default=0) < 0:
        raise NotImplementedError("PyTorch has no negative strides")
