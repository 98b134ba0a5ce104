"""`steplaw.fast` beside PyTorch and beside whole-array NumPy."""

import math
import tracemalloc
from functools import partial

import numpy as np
import torch

from steplaw import fast
from tools.benchmarks.timing import hardware, interleaved, report, report_ratio

LARGE = 1 << 24
SGD_OPTIONS = {"lr": 0.01, "momentum": 0.9, "weight_decay": 1e-4}
random = np.random.default_rng(0)


def cells(*shape):
    return random.standard_normal(shape, np.float32)


def fast_step(name, params, grads, **options):
    return partial(getattr(fast, name)([p.copy() for p in params], **options).step, grads)


def torch_step(name, params, grads, **options):
    tensors = [torch.tensor(p) for p in params]
    for tensor, grad in zip(tensors, grads, strict=True):
        tensor.grad = torch.tensor(grad)
    return getattr(torch.optim, name)(tensors, **options).step


def beside_pytorch(label, name, sizes, targets, rounds=15, **options):
    """`targets` has each profile's largest acceptable ratio to PyTorch's default step on a CPU."""
    params, grads = [cells(size) for size in sizes], [cells(size) for size in sizes]
    works = {p: fast_step(name, params, grads, profile=p, **options) for p in targets}
    works["default"] = torch_step(name, params, grads, foreach=False, **options)
    works["fused"] = torch_step(name, params, grads, fused=True, **options)
    seconds = interleaved(works, rounds, warm_up=2)
    for profile, target in targets.items():
        title = f"{name} {profile}, {label} / PyTorch's default"
        report_ratio(title, seconds[profile], seconds["default"], target)
    report_ratio(f"{name} plain, {label} / PyTorch's fused", seconds["plain"], seconds["fused"])


class WholeArrayStorm:
    """Caffe2's arithmetic at its default options, as one would first write it."""

    def __init__(self, p, lr):
        self.p, self.m, self.total, self.lr = p, np.zeros_like(p), np.float32(0.01), np.float32(lr)

    def step(self, g):
        self.total += np.cumsum(g * g)[-1]
        rate = np.float32(float(self.lr) * math.pow(np.float32(0.1) + self.total, -1 / 3))
        keep = 1 - np.float64(np.float32(10) * rate * rate)
        self.m = (g + keep * (self.m - g)).astype(np.float32)
        self.p += rate * self.m


def dense_storm():
    p, g = cells(LARGE), cells(LARGE)
    whole, blocked = WholeArrayStorm(p.copy(), lr=-0.1), fast.Caffe2Storm([p], lr=-0.1)
    seconds = interleaved({"fast": lambda: blocked.step([g]), "whole": lambda: whole.step(g)})
    assert np.array_equal(p, whole.p)
    report_ratio("Caffe2Storm, 2^24 cells / whole-array NumPy", *seconds.values(), 0.5)


def sparse_storm(width=32, listed=1 << 14):
    def step(table_rows, rows):
        optimizer = fast.Caffe2Storm([np.ones((table_rows, width), np.float32)], lr=-0.1)
        return partial(optimizer.step_sparse, [(rows, cells(rows.size, width))])

    small, large = 1 << 15, 1 << 22
    rows = random.permutation(small)[:listed]
    works = {
        "base": step(small, rows),
        "a table 128 times as large": step(large, rows * (large // small)),
        "8 times the rows": step(large, random.permutation(large)[: 8 * listed]),
        "Zipf duplicates": step(large, random.zipf(1.2, listed) % large),
        "16 rows, over and over": step(large, rows % 16),
        "one row, over and over": step(large, rows * 0),
        "small table": step(small, rows * 0),
    }
    seconds = interleaved(works)
    base, repeated = seconds.pop("base"), seconds.pop("small table")
    for label, each in seconds.items():
        report_ratio(f"sparse Caffe2Storm, {label} / 2^14 distinct rows", each, base)
    label = "sparse Caffe2Storm, one row over and over, large table / small"
    report_ratio(label, seconds["one row, over and over"], repeated)


def scaling():
    p, g = cells(10**8), cells(10**8)
    works = {}
    for size in (10**7, 10**8):
        works[size] = partial(fast.SGD([p[:size]], **SGD_OPTIONS).step, [g[:size]])
    seconds = interleaved(works, rounds=5)
    del works
    report_ratio("SGD, time per cell at 10^8 / at 10^7", seconds[10**8], 10 * seconds[10**7])
    for name, options in {
        "SGD": SGD_OPTIONS | {"profile": "torch-fma"},
        "AdamW": {},
        "Caffe2Storm": {"lr": -0.1},
    }.items():
        report(f"{name}, 10^8 cells: MB beyond its tensors", extra_mb(name, p, g, options), 32)


def extra_mb(name, p, g, options):
    tracemalloc.start()
    optimizer = getattr(fast, name)([p], **options)
    optimizer.step([g])
    optimizer.step([g])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    states = optimizer.state()[0].values()
    return (peak - sum(state.nbytes for state in states)) / 1e6


def main():
    print(hardware("torch"))
    beside_pytorch("2^24 cells", "SGD", [LARGE], {"plain": 0.6, "torch-fma": 2}, **SGD_OPTIONS)
    small = {"plain": 1, "torch-fma": 1}
    beside_pytorch("200 x 1,000 cells", "SGD", [1000] * 200, small, rounds=101, **SGD_OPTIONS)
    beside_pytorch("2^24 cells", "AdamW", [LARGE], {"plain": 0.6, "torch-fma": None})
    beside_pytorch("200 x 1,000 cells", "AdamW", [1000] * 200, small, rounds=51)
    dense_storm()
    sparse_storm()
    scaling()


if __name__ == "__main__":
    main()
