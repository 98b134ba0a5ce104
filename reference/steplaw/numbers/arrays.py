"""Checks on the arrays and lists that users hand over."""

from functools import cache
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from steplaw.numbers.formats import BFLOAT16, FLOAT16, FORMATS, Format

Array: TypeAlias = NDArray[Any]
Cells: TypeAlias = Any  # a NumPy array, or one NumPy scalar that stands for all cells
Dtype: TypeAlias = np.dtype[Any]
NestedList: TypeAlias = list[Any]  # of floats, or of such lists. It holds float64
Tensor: TypeAlias = Array | NestedList


@cache
def dtype_of(fmt: Format) -> Dtype:
    # ml_dtypes is slow to import, and most runs have no use for it.
    home = import_module("ml_dtypes") if fmt == BFLOAT16 else np
    dtype: Dtype = np.dtype(getattr(home, fmt.name))
    return dtype


@cache
def format_of(dtype: Dtype) -> Format:
    if dtype.name not in FORMATS or not dtype.isnative:
        raise ValueError(f"has dtype {dtype}; the formats are {', '.join(FORMATS)}")
    return FORMATS[dtype.name]


def usable_eps(eps: float, dtype: Dtype) -> float:
    """The usual 1e-8 would round to 0 in float16, and a zero gradient would give 0 / 0."""
    return max(eps, FLOAT16.smallest_subnormal) if eps > 0 and dtype == np.float16 else eps


def as_array(tensor: object, what: str) -> Array:
    """An array itself, or a float64 copy of a list."""
    if isinstance(tensor, list):
        array = np.array(tensor)
        if array.dtype.kind not in "fiu":
            raise ValueError(f"{what} holds something other than floats")
        return array.astype(np.float64)
    if not isinstance(tensor, np.ndarray | np.generic):
        raise ValueError(f"{what} is a {type(tensor).__name__}, not a NumPy array or a list")
    try:
        format_of(tensor.dtype)
    except ValueError as error:
        raise ValueError(f"{what} {error}") from None
    return np.asarray(tensor)


def as_parameter(tensor: object, what: str) -> Array:
    array = as_array(tensor, what)
    if isinstance(tensor, np.generic) or not array.flags.writeable:
        raise ValueError(f"{what} is read-only, and a step updates it in place")
    return array


def as_matching(tensor: object, dtype: Dtype, shape: tuple[int, ...], what: str) -> Array:
    array = as_array(tensor, what)
    if array.dtype != dtype:
        raise ValueError(f"{what} has format {array.dtype}, but its parameter has {dtype}")
    if array.shape != shape:
        raise ValueError(f"{what} has shape {array.shape}, but its parameter needs {shape}")
    return array


def write_back(target: NestedList, array: Array) -> None:
    """Copies an array into the list that it was made from, keeping inner lists the same objects."""
    if array.ndim == 1:
        target[:] = array.tolist()
    else:
        for row, values in zip(target, array, strict=True):
            write_back(row, values)


def checked_sparse(param: Array, indices: object, values: object, what: str) -> tuple[Array, Array]:
    """Flat row indices, and one gradient row for each."""
    rows = np.asarray(indices)
    if isinstance(indices, list) and not indices:
        rows = rows.astype(np.int64)
    if rows.dtype not in (np.int32, np.int64):
        raise ValueError(f"{what}: indices must be int32 or int64, not {rows.dtype}")
    if param.ndim == 0:
        raise ValueError(f"{what}: a parameter without dimensions has no rows")
    grad = as_matching(values, param.dtype, rows.shape + param.shape[1:], what)
    outside = rows[(rows < 0) | (rows >= len(param))]
    if outside.size:
        raise ValueError(f"{what}: index {outside[0]} is outside the {len(param)} rows")
    return rows.reshape(-1), grad.reshape(rows.size, *param.shape[1:])
