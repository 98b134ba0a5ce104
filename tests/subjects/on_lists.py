"""Steps in the shapes that other people write, on NumPy arrays. Model-written."""

import numpy as np


def _adamw(p, g, m, v, t, lr, beta1, beta2, eps, wd):
    m = beta1 * m + (1 - beta1) * g
    v = beta2 * v + (1 - beta2) * g * g
    move = (m / (1 - beta1**t)) / (np.sqrt(v / (1 - beta2**t)) + eps)
    return p * (1 - lr * wd) - lr * move, m, v


def in_place(params, grads, exp_avgs, exp_avg_sqs, steps, lr, betas, eps, weight_decay):
    for p, g, m, v, t in zip(params, grads, exp_avgs, exp_avg_sqs, steps, strict=True):
        p[...], m[...], v[...] = _adamw(p, g, m, v, t, lr, *betas, eps, weight_decay)


def returning(ps, gs, ms, vs, ts, lr, b1, b2, eps, wd):
    made = [_adamw(*each, lr, b1, b2, eps, wd) for each in zip(ps, gs, ms, vs, ts, strict=True)]
    return tuple(map(list, zip(*made, strict=True)))


def replacing(param_list, grad_list, m_list, v_list, step, lr, beta1, beta2, eps, wd):
    """It has one count for all the tensors of a call."""
    for i, (p, g) in enumerate(zip(param_list, grad_list, strict=True)):
        options = lr, beta1, beta2, eps, wd
        p[...], m_list[i], v_list[i] = _adamw(p, g, m_list[i], v_list[i], step, *options)


def counting(params, grads, exp_avgs, exp_avg_sqs, state_steps, lr, betas, eps, weight_decay):
    for step in state_steps:
        step += 1
    steps = [int(each) for each in state_steps]
    in_place(params, grads, exp_avgs, exp_avg_sqs, steps, lr, betas, eps, weight_decay)


def never_counting(params, grads, exp_avgs, exp_avg_sqs, state_steps, lr, betas, eps, wd):
    steps = [int(each) + 1 for each in state_steps]
    in_place(params, grads, exp_avgs, exp_avg_sqs, steps, lr, betas, eps, wd)


def first_count_for_all(params, grads, ms, vs, steps, lr, betas, eps, wd):
    in_place(params, grads, ms, vs, steps[:1] * len(steps), lr, betas, eps, wd)


def ends_at_an_empty_tensor(params, grads, ms, vs, steps, lr, betas, eps, wd):
    end = [*(p.size for p in params), 0].index(0)
    in_place(params[:end], grads[:end], ms[:end], vs[:end], steps[:end], lr, betas, eps, wd)


def one_launch(params, grads, ms, vs, steps, lr, betas, eps, wd):
    in_place(params[:110], grads[:110], ms[:110], vs[:110], steps[:110], lr, betas, eps, wd)


def of_scalars(p, grad, exp_avg, exp_avg_sq, step_t, lr_t, beta1_t, beta2_t, eps_t, wd_t):
    numbers = (each.item() for each in (step_t, lr_t, beta1_t, beta2_t, eps_t, wd_t))
    return _adamw(p, grad, exp_avg, exp_avg_sq, *numbers)


def of_swapped_scalars(p, grad, exp_avg, exp_avg_sq, step_t, lr_t, beta1_t, beta2_t, eps_t, wd_t):
    return of_scalars(p, grad, exp_avg, exp_avg_sq, step_t, lr_t, beta2_t, beta1_t, eps_t, wd_t)


def oddly_named(xs, slopes, firsts, seconds, clocks, rate: np.ndarray, betas, eps, shrinking):
    in_place(xs, slopes, firsts, seconds, clocks, rate.item(), betas, eps, shrinking)
