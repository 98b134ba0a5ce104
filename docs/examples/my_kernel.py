"""A step function for `steplaw check adamw`."""

import numpy as np


def adamw(p, g, m, v, t, lr, beta1, beta2, eps, wd):
    m[...] = beta1 * m + (1 - beta1) * g
    v[...] = beta2 * v + (1 - beta2) * g * g
    p *= 1 - lr * wd
    p -= lr * (m / (1 - beta1**t)) / (np.sqrt(v / (1 - beta2**t)) + eps)
