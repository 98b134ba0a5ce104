"""AdamW as one CuPy kernel, with the approximate instructions of fast math."""

import cupy

KERNEL = cupy.ElementwiseKernel(
    "T g, T shrink, T size, T beta1, T rest1, T beta2, T rest2, T correction, T eps",
    "T p, T m, T v",
    """
    m = beta1 * m + rest1 * g;
    v = beta2 * v + rest2 * g * g;
    p = p * shrink - size * (m / (sqrtf(v) / correction + eps));
    """,
    options=("--use_fast_math",),
)


def adamw(p, g, m, v, t, lr, beta1, beta2, eps, wd):
    size, correction = lr / (1 - beta1**t), (1 - beta2**t) ** 0.5
    scalars = (1 - lr * wd, size, beta1, 1 - beta1, beta2, 1 - beta2, correction, eps)
    KERNEL(g, *map(p.dtype.type, scalars), p, m, v)
