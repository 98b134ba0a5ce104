"""The names under which optimizers usually keep what a rule knows under its own."""

from collections.abc import Collection
from functools import lru_cache

from steplaw.auditing.transition import COUNTER
from steplaw.oracle.rule import CheckedRule

_FIRST = ("m", "mu", "m1", "moment1", "first_moment", "momentum", "next_m")
_SECOND = ("v", "nu", "m2", "moment2", "second_moment", "variance", "next_v")
STATE = {
    "exp_avg": (*_FIRST, "momentum_buffer"),
    "exp_avg_sq": (*_SECOND, "square_avg", "velocity"),
    "max_exp_avg_sq": ("v_max", "vmax", "max_v", "nu_max", "v_hat", "vhat"),
    "square_avg": (*_SECOND, "exp_avg_sq", "sq_avg", "mean_square", "acc_grad"),
    "grad_avg": ("mean_grad",),
    "momentum_buffer": (*_FIRST, "buf", "buffer", "mom", "trace", "exp_avg", "velocity", "v"),
    "velocity": ("v", "momentum_buffer", *_FIRST),
    "sum": ("sum_sq", "sum_of_squares", "state_sum", "accumulator", "acc", "v"),
    "exp_inf": ("u", "nu", "v"),
    COUNTER: (
        "t",
        "steps",
        "count",
        "step_count",
        "num_steps",
        "n_steps",
        "iteration",
        "iterations",
    ),
}
OPTIONS = {"wd": "weight_decay", "step_size": "lr", "e": "eps"}  # beside a rule's own aliases


@lru_cache(maxsize=256)
def usual_keys(
    rule: CheckedRule, keys: tuple[object, ...], given: Collection[tuple[str, str]]
) -> dict[str, str]:
    """For the rule's state and the count: which key holds each, where any does."""
    found = {name: key for name, key in given if key in keys}
    open_names = [name for name in (*rule.state, COUNTER) if name not in dict(given)]
    found |= {name: name for name in open_names if name in keys and name not in found.values()}
    for name in open_names:
        free = (key for key in STATE.get(name, ()) if key in keys and key not in found.values())
        if name not in found and (key := next(free, None)):
            found[name] = key
    return found
