"""Timings taken side by side, so that their ratios survive a noisy machine."""

import os
import platform
import re
import statistics
import time
from importlib.metadata import version
from pathlib import Path


def hardware(*packages):
    """One line that names the machine, Python, NumPy and the given packages."""
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    processor = model[1] if model else platform.machine()
    software = ", ".join(f"{name} {version(name)}" for name in ("numpy", *packages))
    return (
        f"{processor}, {os.cpu_count()} cores, {platform.system()}; "
        f"Python {platform.python_version()}, {software}"
    )


def interleaved(works, rounds=9, warm_up=1, clock=time.perf_counter):
    """The median seconds of each named function. Every round calls each of them once."""
    seconds = {name: [] for name in works}
    for _ in range(warm_up + rounds):
        for name, work in works.items():
            start = clock()
            work()
            seconds[name].append(clock() - start)
    return {name: statistics.median(each[warm_up:]) for name, each in seconds.items()}


def report(label, value, target=None, detail=""):
    """Prints a figure, and whether it is at most its target."""
    verdict = "" if target is None else f"{'met' if value <= target else 'MISSED'}: {target:g}"
    print(f"{label:<70} {value:7.2f}  {verdict:<12} {detail}".rstrip(), flush=True)


def report_ratio(label, seconds, baseline, target=None):
    report(label, seconds / baseline, target, f"{seconds * 1e3:.4g} ms / {baseline * 1e3:.4g} ms")
