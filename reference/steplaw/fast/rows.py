"""Runs a step over listed rows of a table, with the result of taking them one after another."""

from collections.abc import Callable, Mapping
from itertools import groupby, pairwise

import numpy as np

from steplaw.fast.blocks import Sweeper
from steplaw.fast.cutting import block_cells
from steplaw.numbers.arrays import Array


def run_rows(
    sweeper: Sweeper,
    step: Callable[..., object],
    param: Array,
    rows: Array,
    grad: Array,
    state: Mapping[str, Array],
) -> None:
    """Calls `step(kernels, p, g, **state)` so that row `rows[i]` meets `grad[i]`, in order of i."""
    if not grad.size:
        return
    batch = block_cells(param) // (grad.size // rows.size)
    # A gradient inside the table is changed by the rows before it, so it cannot be gathered.
    if batch < 2 or np.may_share_memory(grad, param):
        for position, row in enumerate(rows):
            row_state = {name: table[row, ...] for name, table in state.items()}
            sweeper.run(step, param[row, ...], [grad[position, ...]], row_state)
        return
    kernels = sweeper.kernels(param.dtype)
    for start in range(0, rows.size, batch):
        distinct, order, bounds = _rounds(rows[start : start + batch])
        p, g = param[distinct], grad[start : start + batch][order]
        gathered = {name: table[distinct] for name, table in state.items()}
        with np.errstate(all="ignore"):
            for size, rounds in groupby(pairwise(bounds), key=lambda ends: ends[1] - ends[0]):
                block, block_state = p[:size], {n: each[:size] for n, each in gathered.items()}
                kernels.fit(block.shape)
                for begin, end in rounds:
                    step(kernels, block, g[begin:end], **block_state)
        param[distinct] = p
        for name, table in state.items():
            table[distinct] = gathered[name]


def _rounds(rows: Array) -> tuple[Array, Array, list[int]]:
    """Sorts a list of rows into rounds: round n holds the n-th mention of each row that has one.

    Returns the distinct rows, most mentioned first, so that each round covers a prefix of them;
    the positions in the list, round by round; and where each round begins and ends among those.
    """
    by_row = np.argsort(rows, kind="stable")
    in_order = rows[by_row]
    firsts = np.flatnonzero(np.concatenate(([True], in_order[1:] != in_order[:-1])))
    counts = np.diff(firsts, append=rows.size)
    firsts = firsts[np.argsort(-counts, kind="stable")]
    round_sizes = np.cumsum(np.bincount(counts)[:0:-1])[::-1]
    bounds = np.concatenate(([0], np.cumsum(round_sizes)))
    round_of = np.repeat(np.arange(round_sizes.size), round_sizes)
    place_in_round = np.arange(rows.size) - bounds[round_of]
    return in_order[firsts], by_row[firsts[place_in_round] + round_of], bounds.tolist()
