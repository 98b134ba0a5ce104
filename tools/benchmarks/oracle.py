"""A whole default check, as a user waits for it."""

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
FAULT = "b = g.copy() if", "b = (1 - self.dampening) * g if"
MUON = """
import torch


class Muon(torch.optim.Muon):
    def __init__(self, params, lr, weight_decay=0.1, momentum=0.95, nesterov=True):
        super().__init__(params, lr, weight_decay, momentum, nesterov, ns_steps={steps})
"""
PLUGIN = """
import steplaw

test_adamw = steplaw.conformance_tests("adamw", "torch.optim:AdamW")
"""
RATIOS = [
    ("check sgd of a NumPy class", "import torch", 1.5),
    ("check adamw of PyTorch's", "import torch", 6),
    ("check muon of a PyTorch class", "import torch", 12),
    ("check sgd of a C kernel", "check sgd of a NumPy class", 2),
    ("identify of the NumPy class", "check sgd of a NumPy class", 1),
    ("a failing check of sgd", "check sgd of a NumPy class", 2),
    ("a failing check of muon", "check muon of a PyTorch class", 2),
]


def main():
    print(timing.hardware("torch"))
    peaks = {}

    def run(name, *arguments):
        command = [sys.executable, *arguments]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != ("failing" in name):
            raise subprocess.CalledProcessError(process.returncode, command)
        megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        peaks[name] = max(peaks.get(name, 0), megabytes)

    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)

        def written(file, text):
            (directory / file).write_text(text)
            return directory / file

        sgd, wrong_sgd = written("sgd.py", SUBJECT), written("bad.py", SUBJECT.replace(*FAULT))
        muon, wrong_muon = (written(f"muon{n}.py", MUON.format(steps=n)) for n in (5, 4))
        # With strides, so that it is given every case that the class is.
        kernel = kernels.build(directory, edits=kernels.STRIDED)
        check = ("-m", "steplaw", "check")
        commands = {
            "import torch": ("-c", "import torch"),
            "check sgd of a NumPy class": (*check, "sgd", f"{sgd}:SGD"),
            "check adamw of PyTorch's": (*check, "adamw", "torch.optim:AdamW"),
            "check muon of a PyTorch class": (*check, "muon", f"{muon}:Muon"),
            "check sgd of a C kernel": (*check, "sgd", "--", *kernel),
            "identify of the NumPy class": ("-m", "steplaw", "identify", f"{sgd}:SGD"),
            "a failing check of sgd": (*check, "sgd", f"{wrong_sgd}:SGD"),
            "a failing check of muon": (*check, "muon", f"{wrong_muon}:Muon"),
        }
        works = {name: partial(run, name, *words) for name, words in commands.items()}
        seconds = timing.interleaved(works, rounds=3)
        tests = ("-m", "pytest", written("test_adamw.py", PLUGIN), "-n")
        works = {jobs: partial(run, "pytest", *tests, jobs) for jobs in ("0", "2")}
        cpu = timing.interleaved(works, rounds=3, clock=lambda: sum(os.times()[2:4]))
    timing.report_ratio("the plugin's CPU time, -n 2 / one process", cpu["2"], cpu["0"], 1.25)
    for work, beside, target in RATIOS:
        timing.report_ratio(f"{work} / {beside}", seconds[work], seconds[beside], target)
    timing.report("check sgd, peak memory in MB", peaks["check sgd of a NumPy class"], 300)


if __name__ == "__main__":
    main()
