"""A whole default check, as a user waits for it: of a NumPy class, and of a C kernel."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.protocol import kernels
from tools.benchmarks import timing

SUBJECT = """
import copy


class SGD:
    def __init__(self, params, lr, momentum=0.0, dampening=0.0, weight_decay=0.0,
                 nesterov=False, maximize=False):
        self.params, self.states = params, [{} for _ in params]
        self.configure(lr=lr, momentum=momentum, dampening=dampening, weight_decay=weight_decay,
                       nesterov=nesterov, maximize=maximize)

    def step(self, grads):
        for p, g, state in zip(self.params, grads, self.states):
            if g is None:
                continue
            g = -g if self.maximize else g
            if self.weight_decay:
                g = g + self.weight_decay * p
            if self.momentum:
                b = state.get("momentum_buffer")
                b = g.copy() if b is None else self.momentum * b + (1 - self.dampening) * g
                state["momentum_buffer"] = b
                g = g + self.momentum * b if self.nesterov else b
            p -= self.lr * g

    def configure(self, **options):
        vars(self).update(options)

    def save(self):
        return copy.deepcopy(self.states)

    def load(self, saved):
        self.states = saved

    def state(self):
        return self.states
"""


def main():
    print(timing.hardware("torch"))
    peaks = {}

    def run(name, *arguments):
        command = [sys.executable, *arguments]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:  # a check that fails does other work than one that passes
            raise subprocess.CalledProcessError(process.returncode, command)
        megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        peaks[name] = max(peaks.get(name, 0), megabytes)

    with tempfile.TemporaryDirectory() as name:
        directory, check = Path(name), ("-m", "steplaw", "check", "sgd")
        (directory / "subject.py").write_text(SUBJECT)
        commands = {
            "torch": ("-c", "import torch"),
            "numpy": (*check, f"{directory / 'subject.py'}:SGD"),
            # With strides, so that both subjects are given every case.
            "c": (*check, "--", *kernels.build(directory, edits=kernels.STRIDED)),
        }
        works = {name: partial(run, name, *words) for name, words in commands.items()}
        seconds = timing.interleaved(works, rounds=3)
    label = "check sgd of a NumPy class"
    timing.report_ratio(f"{label} / import torch", seconds["numpy"], seconds["torch"], 1.25)
    timing.report(f"{label}, peak memory in MB", peaks["numpy"], 300)
    timing.report_ratio("check sgd of a C kernel / of the class", seconds["c"], seconds["numpy"], 2)


if __name__ == "__main__":
    main()
