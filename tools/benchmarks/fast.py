"""`steplaw.fast`, compiled and in NumPy, beside PyTorch and beside a plain pass over memory."""

import math
import os
import tracemalloc
from functools import partial

import ml_dtypes
import numpy as np
import torch

from steplaw import fast
from steplaw.fast.blocks import Sweeper
from steplaw.numbers.profiles import PLAIN
from tools.benchmarks.timing import hardware, interleaved, report, report_ratio

LARGE = 1 << 24
SGD_OPTIONS = {"lr": 0.01, "momentum": 0.9, "weight_decay": 1e-4}
STATES = {"SGD": 1, "AdamW": 2}  # arrays beside the parameter and the gradient
random = np.random.default_rng(0)


def cells(*shape):
    return random.standard_normal(shape, np.float32)


def fast_step(name, params, grads, **options):
    return partial(getattr(fast, name)([p.copy() for p in params], **options).step, grads)


def torch_step(name, params, grads, **options):
    def as_tensor(array):
        return torch.tensor(array.astype(np.float32), dtype=getattr(torch, array.dtype.name))

    tensors = [as_tensor(p) for p in params]
    for tensor, grad in zip(tensors, grads, strict=True):
        tensor.grad = as_tensor(grad)
    return getattr(torch.optim, name)(tensors, **options).step


def plain_pass(nbytes, states):
    """Reads and writes as many bytes as a step does, with one addition for each word written."""

    def add(k, p, g, **state):
        for written in (p, *state.values()):
            k.add(written, g, out=written)

    p, g, *kept = (np.ones(nbytes // 4, np.float32) for _ in range(2 + states))
    return partial(Sweeper(PLAIN).run, add, p, [g], {f"state{n}": x for n, x in enumerate(kept)})


def beside_fused(label, name, sizes, target, dtype=np.float32, rounds=15, **options):
    params, grads = ([cells(size).astype(dtype) for size in sizes] for _ in range(2))
    works = {
        "compiled": fast_step(name, params, grads, profile="torch-fma", **options),
        "fused": torch_step(name, params, grads, fused=True, **options),
        "pass": plain_pass(sum(p.nbytes for p in params), STATES[name]),
    }
    seconds = interleaved(works, rounds, warm_up=2)
    title = f"{name} torch-fma, {label}"
    report_ratio(f"{title} / PyTorch's fused", seconds["compiled"], seconds["fused"], target)
    report_ratio(f"{title} / a plain pass", seconds["compiled"], seconds["pass"])


def beside_numpy(name, **options):
    params, grads, works = [cells(2048, 2048)], [cells(2048, 2048)], {}
    for mode in ("never", "always"):
        os.environ["STEPLAW_JIT"] = mode
        works[mode] = fast_step(name, params, grads, **options)
    seconds = interleaved(works, rounds=5)
    report_ratio(f"{name}, 2^22 cells / the NumPy path", seconds["always"], seconds["never"])


def beside_pytorch(label, name, sizes, targets, rounds=9, **options):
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


def scaling(name, p, g, target=None, **options):
    works = {}
    for size in (10**7, 10**8):
        works[size] = partial(getattr(fast, name)([p[:size]], **options).step, [g[:size]])
    seconds = interleaved(works, rounds=5, warm_up=2)
    label = f"{name}, time per cell at 10^8 / at 10^7"
    report_ratio(label, seconds[10**8], 10 * seconds[10**7], target)


def memory(p, g):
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


def compiled_path(p, g):
    os.environ["STEPLAW_JIT"] = "always"
    for name, options in {"SGD": SGD_OPTIONS, "AdamW": {}}.items():
        beside_fused("2^24 cells", name, [LARGE], 1, **options)
        beside_fused("200 x 1,000 cells", name, [1000] * 200, 1, rounds=201, **options)
        scaling(name, p, g, 1.2, profile="torch-fma", **options)
    beside_fused("2^24 bfloat16 cells", "AdamW", [LARGE], 1.25, ml_dtypes.bfloat16)
    beside_numpy("Lamb")
    beside_numpy("Adafactor")
    beside_numpy("Caffe2Storm", lr=-0.1)


def numpy_path(p, g):
    os.environ["STEPLAW_JIT"] = "never"
    beside_pytorch("2^24 cells", "SGD", [LARGE], {"plain": 0.6, "torch-fma": 2}, **SGD_OPTIONS)
    small = {"plain": 1, "torch-fma": 1}
    beside_pytorch("200 x 1,000 cells", "SGD", [1000] * 200, small, rounds=101, **SGD_OPTIONS)
    beside_pytorch("2^24 cells", "AdamW", [LARGE], {"plain": 0.6, "torch-fma": None})
    beside_pytorch("200 x 1,000 cells", "AdamW", [1000] * 200, small, rounds=51)
    dense_storm()
    sparse_storm()
    scaling("SGD", p, g, **SGD_OPTIONS)
    memory(p, g)


def main():
    fast.set_threads(torch.get_num_threads())
    print(f"{hardware('torch', 'llvmlite')}; {torch.get_num_threads()} threads each")
    p, g = (np.resize(cells(10**6), 10**8) for _ in range(2))
    print("-- compiled")
    compiled_path(p, g)
    print("-- in NumPy")
    numpy_path(p, g)


if __name__ == "__main__":
    main()
