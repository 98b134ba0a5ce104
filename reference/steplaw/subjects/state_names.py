"""The names under which optimizers and step functions keep what a rule knows under its own."""

from collections.abc import Collection
from functools import lru_cache

from steplaw.rules.rule import Rule

COUNTER = "step"
_FIRST = "m m1 mu mom momentum moment moment1 first_moment next_m"
_SECOND = "v m2 nu moment2 second_moment variance next_v"
_USUAL = {
    "exp_avg": f"{_FIRST} momentum_buffer",
    "exp_avg_sq": f"{_SECOND} square_avg velocity",
    "max_exp_avg_sq": "vmax v_max max_v nu_max vhat v_hat",
    "exp_inf": "u nu v norm",
    "square_avg": f"{_SECOND} exp_avg_sq sq s ms acc acc_grad avg_sq sq_avg mean_square",
    "grad_avg": "mg gavg g_avg avg ga mean_grad",
    "momentum_buffer": f"buf buffer b {_FIRST} trace exp_avg vel velocity v momentum_buf",
    "velocity": f"v buf buffer b vel momentum_buffer {_FIRST}",
    "sum": "state_sum sum_sq sum_of_squares s h acc accum accumulator v",
    "acc_delta": "u delta acc_update",
    "variance": "v exp_avg_sq",
    "row_var": "r row vr v_row exp_avg_sq_row",
    "col_var": "c col vc v_col exp_avg_sq_col",
    "estimate": "d m",
    "moment": "m d",
    "grad_sq_sum": "s",
    COUNTER: "t step count step_count step_num steps num_steps n_steps iteration iterations",
}
# Where two of a rule's states share a name, the first that is still free takes it.
USUAL_NAMES = {name: others.split() for name, others in _USUAL.items()}


@lru_cache(maxsize=256)
def usual_keys(
    rule: Rule, keys: tuple[object, ...], given: Collection[tuple[str, str]]
) -> dict[str, str]:
    """For the rule's state and the count: which key holds each, where any does."""
    found = {name: key for name, key in given if key in keys}
    open_names = [name for name in (*rule.state, COUNTER) if name not in dict(given)]
    found |= {name: name for name in open_names if name in keys and name not in found.values()}
    for name in open_names:
        free = (
            key for key in USUAL_NAMES.get(name, ()) if key in keys and key not in found.values()
        )
        if name not in found and (key := next(free, None)):
            found[name] = key
    return found
