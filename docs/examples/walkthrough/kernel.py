"""An AdamW for bfloat16 tensors, with two bugs. docs/walkthrough.md finds and fixes them."""

import numpy as np
from ml_dtypes import bfloat16


def to_bfloat16(x):
    return (x.view(np.uint32) >> 16).astype(np.uint16).view(bfloat16)


def adamw(p, g, m, v, t, lr, beta1, beta2, eps, weight_decay):
    p32, g32, m32, v32 = (x.astype(np.float32) for x in (p, g, m, v))
    m32 = beta1 * m32 + (1 - beta1) * g32
    v32 = beta2 * v32 + (1 - beta2) * g32 * g32
    denominator = (np.sqrt(v32) + eps) / (1 - beta2**t) ** 0.5
    p32 = p32 * (1 - lr * weight_decay) - lr / (1 - beta1**t) * m32 / denominator
    p[...], m[...], v[...] = to_bfloat16(p32), to_bfloat16(m32), to_bfloat16(v32)
