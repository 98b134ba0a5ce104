"""The audit's cost: on a step of 10^8 weights, and on the training of two networks.

It downloads distilgpt2. An argument gives another number of weights.
"""

import logging
import resource
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import torch
from torch import nn

from steplaw import fast
from steplaw.auditing import audit
from tools.benchmarks.timing import hardware, interleaved, report, report_ratio

WEIGHTS = 10**8
BUDGET = 100_000
STEPS = 10
OPTIMIZERS = [
    ("SGD", {"lr": 0.01, "momentum": 0.9, "weight_decay": 1e-4}),
    ("SGD", {"lr": 0.01, "momentum": 0.9, "weight_decay": 1e-4, "fused": True}),
    ("Adam", {}),
    ("AdamW", {}),
    ("AdamW", {"fused": True}),
    ("Adagrad", {}),
    ("RMSprop", {"lr": 1e-3}),
]


def network():
    """About 20,000 weights, for images of the size of MNIST's."""
    torch.manual_seed(0)
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * 7 * 7, 10)),
    )


def trainer(name, options, batch):
    model = network()
    optimizer = getattr(torch.optim, name)(model.parameters(), **options)
    batches = [(torch.randn(batch, 1, 28, 28), torch.randint(10, (batch,))) for _ in range(STEPS)]

    def train():
        for images, labels in batches:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()

    return optimizer, train


def compare(name, options, batch, target):
    _, alone = trainer(name, options, batch)
    optimizer, train = trainer(name, options, batch)
    with audit(optimizer):
        seconds = interleaved({"audited": train, "alone": alone}, rounds=5)
    label = f"{'fused ' * ('fused' in options)}{name}, batches of {batch}: audited / unaudited"
    report_ratio(label, seconds["audited"] / STEPS, seconds["alone"] / STEPS, target)


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 * (1 if sys.platform == "darwin" else 1024)


class Faulty(torch.optim.AdamW):
    """From its second step on, one cell in a hundred moves twice."""

    calls = 0

    def step(self):
        super().step()
        self.calls += 1
        for param in self.param_groups[0]["params"] if self.calls > 1 else ():
            param[70:-70:100] -= self.defaults["lr"] * param.grad[70:-70:100].sign()


def large_step(weights, tensors):
    """All optimizers share their tensors. The peak of memory only rises, so the budget is first."""
    torch.manual_seed(0)
    fast.set_threads(torch.get_num_threads())
    logging.getLogger("steplaw").setLevel(logging.ERROR)  # the fault below is meant
    params = [torch.empty(weights // tensors).normal_(std=0.02) for _ in range(tensors)]
    for param in params:
        param.grad = torch.empty_like(param).normal_()
    alone, audited = (torch.optim.AdamW(params, fused=True) for _ in range(2))
    faulty = Faulty(params, fused=True)
    audited.state = faulty.state = alone.state
    alone.step()
    shape, start = f"{weights:.0e} weights in {tensors} tensors", peak_megabytes()
    one_copy = 4 * 4 * weights / 1e6  # the parameters, their gradients and two averages

    def measure(name, rounds, most_steps, copies, **keywords):
        with audit(audited, **keywords):
            seconds = interleaved({"audited": audited.step, "alone": alone.step}, rounds)
        label = f"{shape}, {name}"
        report_ratio(f"{label} / fused AdamW", seconds["audited"], seconds["alone"], most_steps)
        more = peak_megabytes() - start
        report(
            f"{label}: MB beyond {copies} copies", more - copies * one_copy, 100, f"{more:.0f} MB"
        )

    measure(f"budget of {BUDGET}", rounds=9, most_steps=3, copies=0, budget=BUDGET)
    with audit(faulty, budget=BUDGET, raises=False) as run:
        faulty.step()
        faulty.step()
    assert run.finding and run.finding.step == 2, str(run)
    print(f"{shape}: the budget found a fault in 1% of the cells at its first step", flush=True)
    measure("full audit", rounds=3, most_steps=15, copies=1)


def command():
    """Whole processes, so that the command's start and its summary count too."""

    def process(*arguments):
        line = [sys.executable, *arguments, "-m", "tools.benchmarks.fine_tuning"]
        return partial(subprocess.run, line, check=True, capture_output=True)

    runs = {"audited": process("-m", "steplaw", "audit"), "alone": process()}
    seconds = interleaved(runs, rounds=2)
    label = "fine-tuning distilgpt2: steplaw audit / python"
    report_ratio(label, seconds["audited"], seconds["alone"], 1.1)


def main(weights=WEIGHTS):
    print(hardware("torch"), flush=True)
    for tensors in (1, 200):
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            fresh.submit(large_step, weights, tensors).result()
    for name, options in OPTIMIZERS:
        compare(name, options, batch=64, target=1.5)
    # The audit's cost follows the weights, so its share grows as the batch shrinks.
    compare(*OPTIMIZERS[0], batch=8, target=None)
    compare(*OPTIMIZERS[3], batch=8, target=None)
    command()


if __name__ == "__main__":
    main(*(int(float(each)) for each in sys.argv[1:]))
