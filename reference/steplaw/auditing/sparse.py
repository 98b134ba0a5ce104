"""Reads some cells of a sparse tensor, in which an index may be listed many times."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from steplaw.numbers.arrays import Array

if TYPE_CHECKING:
    from torch import Tensor as TorchTensor


class Summed(NamedTuple):
    """For each cell."""

    values: Array
    sizes: Array  # the sum of the absolute values of its entries
    entries: Array


def summed(tensor: TorchTensor, cells: Array | None) -> Summed:
    """`cells` count in row-major order, and None stands for all."""
    sides = tensor.shape[: tensor.sparse_dim()]
    width = math.prod(tensor.shape[len(sides) :])
    listed = np.ravel_multi_index(tuple(tensor._indices().cpu().numpy()), sides)
    entries = tensor._values().detach().cpu().double().numpy().reshape(len(listed), width)
    rows, row_of_entry, repeats = np.unique(listed, return_inverse=True, return_counts=True)
    sums, sizes = np.zeros((2, len(rows) + 1, width))  # the last row is for those not listed
    np.add.at(sums, row_of_entry, entries)
    np.add.at(sizes, row_of_entry, abs(entries))
    wanted, columns = np.divmod(np.arange(tensor.numel()) if cells is None else cells, width)
    at = np.searchsorted(rows, wanted)
    at[np.append(rows, -1)[at] != wanted] = len(rows)
    return Summed(sums[at, columns], sizes[at, columns], np.append(repeats, 0)[at])
