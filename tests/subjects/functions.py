"""Step functions, right and wrong, as their authors would write them."""

import numpy as np
from numpy.lib.stride_tricks import as_strided


def sgd(p, g, buf, first, lr, mu, dampening, wd, nesterov):
    g = g + wd * p
    if mu:
        buf[...] = g if first else mu * buf + (1 - dampening) * g
        g = g + mu * buf if nesterov else buf
    p -= lr * g


def sgd_without_first_step(p, g, buf, lr, mu, dampening):
    sgd(p, g, buf, False, lr, mu, dampening, 0.0, False)


def adamw(p, g, m, v, t, lr, b1, b2, eps, wd):
    """It returns, and suits any library."""
    m = b1 * m + (1 - b1) * g
    v = b2 * v + (1 - b2) * g * g
    move = lr * (m / (1 - b1**t)) / ((v / (1 - b2**t)) ** 0.5 + eps)
    return p * (1 - lr * wd) - move, m, v


def adamw_from_step_two(p, g, m, v, t, lr, b1, b2, eps, wd):
    return adamw(p, g, m, v, t + 1, lr, b1, b2, eps, wd)


def adamw_in_place(param, grad, exp_avg, exp_avg_sq, step, /, *, lr, betas, eps, weight_decay):
    new = adamw(param, grad, exp_avg, exp_avg_sq, step, lr, *betas, eps, weight_decay)
    param[...], exp_avg[...], exp_avg_sq[...] = new


def adamw_with_master(p, g, master, m, v, t, lr, b1, b2, eps, wd):
    master, m, v = adamw(master, g.astype(np.float32), m, v, t, lr, b1, b2, eps, wd)
    return master, master, m, v


def adagrad(p, g, h, lr, eps, initial_accumulator_value):
    h += g * g
    p -= lr * g / (np.sqrt(h) + eps)


def nadam(p, g, m, v, mu_product, t, lr, b1, b2, eps, momentum_decay):
    mu, following = (b1 * (1 - 0.5 * 0.96 ** (n * momentum_decay)) for n in (t, t + 1))
    product = float(mu_product) * mu
    m = b1 * m + (1 - b1) * g
    v = b2 * v + (1 - b2) * g * g
    ahead = (1 - mu) / (1 - product) * g + following / (1 - product * following) * m
    return p - lr * ahead / (np.sqrt(v / (1 - b2**t)) + eps), m, v, product


def scaled_descent(p, g, lr, grad_scale, found_inf):
    return p if found_inf else p - lr * (g / grad_scale)


def overruns_state(p, g, buf, lr, momentum):
    sgd(p, g, buf, False, lr, momentum, 0.0, 0.0, False)
    as_strided(buf, (buf.size + 1,), (buf.itemsize,))[-1] = 0
