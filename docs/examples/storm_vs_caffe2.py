"""How far each STORM's gradient estimate lies from the true gradient, on a noisy problem.

Both see the same samples, under the same step-size schedule and the same momentum weight.
Caffe2's estimate is a moving average, so it lags behind the moving parameters. The published
algorithm removes the lag with a second gradient of each sample, at the previous parameters.
"""

import numpy as np

from steplaw import fast

DIMENSIONS, BATCH, NOISE, STEPS = 10, 16, 0.5, 100
K, W = 0.1, 1.0  # the step size is K / (W + sum of squared gradients)^(1/3)
WARM_UP = 20  # steps not counted, in which an estimate mostly shows how it was started


def sample_gradients(seed):
    """Least squares on fresh Gaussian rows. The true gradient at x is x - 1."""
    random = np.random.default_rng(seed)
    for _ in range(STEPS):
        rows = random.standard_normal((BATCH, DIMENSIONS))
        targets = rows.sum(axis=1) + NOISE * random.standard_normal(BATCH)
        yield lambda x, rows=rows, targets=targets: rows.T @ (rows @ x - targets) / BATCH


def published_errors(seed, c):
    x = np.zeros(DIMENSIONS)
    optimizer, previous = fast.Storm([x], k=K, w=W, c=c), x.copy()
    for gradient in sample_gradients(seed):
        here, there, previous = gradient(x), gradient(previous), x.copy()
        optimizer.step([here], [there])
        yield optimizer.state()[0]["estimate"] - (previous - 1)


def caffe2_errors(seed, c):
    x = np.zeros(DIMENSIONS)
    optimizer = fast.Caffe2Storm([x], lr=-K, momentum=c, beta=W, grad_sq_init=0)
    for gradient in sample_gradients(seed):
        true_gradient = x - 1
        optimizer.step([gradient(x)])
        yield optimizer.state()[0]["moment"] - true_gradient


def mean_squared_error(errors, c, seeds=range(5)):
    counted = [list(errors(seed, c))[WARM_UP:] for seed in seeds]
    return np.square(counted).sum(axis=-1).mean()


if __name__ == "__main__":
    table = {
        c: (mean_squared_error(published_errors, c), mean_squared_error(caffe2_errors, c))
        for c in (30, 100, 300, 1000, 3000)
    }
    print("    c  published  Caffe2")
    for c, (published, caffe2) in table.items():
        print(f"{c:5}  {published:9.4f}  {caffe2:6.4f}")
