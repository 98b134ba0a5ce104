"""Trains a two-layer network on BendTorch's tape, with auto-diff's mini-batch sampler.

The target is |x0 - x1|, which no linear model can fit.
"""

import numpy as np

from steplaw.upstreams.autodiff import MiniBatch
from steplaw.upstreams.bendtorch import Kind, Status, Tape, step

HIDDEN = 8


def record_loss(tape, params, inputs, targets):
    weight1, bias1, weight2, bias2 = params
    hidden = tape.record(Kind.MATMUL_NT, tape.constant(inputs), weight1)
    hidden = tape.record(Kind.RELU, tape.record(Kind.ADD, hidden, bias1))
    output = tape.record(Kind.ADD, tape.record(Kind.MATMUL_NT, hidden, weight2), bias2)
    return tape.record(Kind.MSE_LOSS, output, tape.constant(targets))


def train(tape, params, inputs, targets, steps):
    sampler = MiniBatch(size=16, seed=0)
    for _ in range(steps):
        tape.truncate(len(params))  # the parameters are the oldest entries
        tape.zero_grad()
        tape.backward(record_loss(tape, params, *sampler.next(inputs, targets)))
        if (status := step(tape, 0.1, params)) is not Status.OK:
            raise RuntimeError(f"the step was refused: {status.name}")


if __name__ == "__main__":
    random = np.random.default_rng(0)
    inputs = random.uniform(-1, 1, (256, 2)).astype(np.float32)
    targets = np.abs(inputs[:, :1] - inputs[:, 1:])

    tape = Tape()
    shapes = [(HIDDEN, 2), (HIDDEN,), (1, HIDDEN), (1,)]
    params = [tape.leaf(0.5 * random.standard_normal(shape, np.float32)) for shape in shapes]

    before = tape[record_loss(tape, params, inputs, targets)].value
    train(tape, params, inputs, targets, steps=400)
    after = tape[record_loss(tape, params, inputs, targets)].value
    print(f"mean squared error: {before:.4f} before, {after:.4f} after")
