"""Saving and loading a checkpoint, against plain file operations; and the memory that they take."""

import hashlib
import os
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from steplaw import checkpoint, fast
from tools.benchmarks.timing import hardware, interleaved, report, report_ratio

COORDINATES = 10**7
OWNERS = 4


def trainer_of(coordinates):
    random = np.random.default_rng(0)
    placement = np.array_split(np.arange(coordinates), OWNERS)
    params = [random.standard_normal(len(held)) for held in placement]
    trainer = fast.Regression(params, np.ones((1, coordinates)), np.ones(1), placement, lr=1e-9)
    trainer.step()
    return trainer


def plain_round_trip(path, vectors):
    """The same bytes, hashed on the way out and on the way in, and synced."""
    with open(path, "wb") as file:
        for vector in vectors:
            hashlib.sha256(vector.data).digest()
            file.write(vector.data)
        file.flush()
        os.fsync(file.fileno())
    hashlib.sha256(np.fromfile(path).data).digest()


def file_round_trip(path, stored):
    checkpoint.write(path, stored)
    checkpoint.read(path)


def trainer_round_trip(path, trainer):
    checkpoint.save(path, trainer)
    checkpoint.restore(path, trainer)


def report_times(folder):
    path, trainer = folder / "checkpoint", trainer_of(COORDINATES)
    checkpoint.save(path, trainer)
    stored = checkpoint.read(path)
    vectors = stored.parameters, stored.accumulators
    works = {
        "plain": partial(plain_round_trip, folder / "plain", vectors),
        "write and read": partial(file_round_trip, path, stored),
        f"save and restore, {OWNERS} owners": partial(trainer_round_trip, path, trainer),
    }
    seconds = interleaved(works, rounds=5)
    baseline = seconds.pop("plain")
    for name, each in seconds.items():
        report_ratio(f"{name}, {COORDINATES:.0e} coordinates / plain", each, baseline, target=3)


def peak_bytes(path, coordinates):
    """The resident peak, so that safetensors' own buffers and the mapped file are counted."""
    trainer_round_trip(path, trainer_of(coordinates))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def report_memory(folder):
    """Memory grows linearly if each further coordinate costs the same, at any size."""
    sizes = [COORDINATES // 4, COORDINATES // 2, COORDINATES]
    # glibc keeps freed arrays of up to 32 MB, which would count against the small sizes only.
    os.environ["MALLOC_MMAP_THRESHOLD_"] = str(1 << 20)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh_processes:
        peaks = list(fresh_processes.map(partial(peak_bytes, folder / "memory"), sizes))
    slopes = np.diff(peaks) / np.diff(sizes)
    for size, slope in zip(sizes[1:], slopes, strict=True):
        report(f"peak bytes for each further coordinate, up to {size:.0e}", slope)
    report("growth of that cost, where 1 is linear", slopes[1] / slopes[0], target=1.1)


def main():
    print(hardware("safetensors"))
    with tempfile.TemporaryDirectory() as folder:
        report_memory(Path(folder))  # first, since a child inherits its parent's peak
        report_times(Path(folder))


if __name__ == "__main__":
    main()
