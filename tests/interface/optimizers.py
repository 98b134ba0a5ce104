"""Any of steplaw's own optimizers, on a few small parameters."""

import numpy as np

from tests.fast.runs import bits


def built(cls, dtype=np.float32, **keywords):
    """In two groups, if it takes groups, and with every option that adds state."""
    rule = cls.definition
    if rule.name == "regression":
        params = [np.array([1.0, 2.0]), np.array([3.0])]
        data = np.arange(6.0).reshape(2, 3), np.ones(2)
        return cls(params, *data, [[2, 0], [1]], lr=0.125, momentum=0.5), params
    params = [np.arange(1.0, 3).reshape(1, 2).astype(dtype) / n for n in (1, 2, 3)]
    options = {
        o.name: o.dyadic[0] for o in rule.options if o.default in (None, 0) and not o.is_flag
    }
    groups = [{"params": params[:2]}, {"params": params[2:], rule.rate.name: 0.125}]
    return cls(groups if rule.takes_groups else params, **options, **keywords), params


def stepped(optimizer, params, missing=None):
    rule = optimizer.definition
    grads = [None if n == missing else np.ones_like(p) for n, p in enumerate(params)]
    optimizer.step(*[grads] * (0 if rule.name == "regression" else 1 + rule.takes_two_gradients))


def whole_state(optimizer, params):
    def plain(value):
        if isinstance(value, dict):
            return {key: plain(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(plain, value))
        return bits(value) if isinstance(value, np.ndarray) else value

    return plain([optimizer.save(), params])
