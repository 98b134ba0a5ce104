"""The usual names of a step function's arguments."""

import re
from enum import Enum

from steplaw.subjects.state_names import COUNTER, USUAL_NAMES


class Role(Enum):
    PARAMETER = "the parameter"
    GRADIENT = "the gradient"
    PREVIOUS_GRADIENT = "the gradient at the previous point"
    COUNT = "the step count, from 1"
    STATE_STEPS = "a tensor with the count so far, which the function increments"
    IS_FIRST = "whether this is the first step"
    SIZE = "the number of cells"
    SEED = "a new seed at each call"
    MASTER = "a float32 copy of the parameter"
    COMPENSATION = "what rounding has held back, from zero"
    GRAD_SCALE = "the loss scale"
    FOUND_INF = "whether the step must be skipped"


ROLES = {
    Role.PARAMETER: "p param parameter w weight x theta var",
    Role.GRADIENT: "g grad gradient d_p dp dw dx",
    Role.PREVIOUS_GRADIENT: "previous previous_grad prev_grad g_prev prev_g",
    Role.COUNT: " ".join(USUAL_NAMES[COUNTER]),
    Role.STATE_STEPS: "state_step",
    Role.IS_FIRST: "first first_step is_first is_first_step first_run",
    Role.SIZE: "n numel n_elements num_elements size",
    Role.SEED: "seed",
    Role.MASTER: "master master_param master_weight p32 p_fp32",
    Role.COMPENSATION: "compensation kahan kahan_comp comp",
    Role.GRAD_SCALE: "grad_scale",
    Role.FOUND_INF: "found_inf",
}

_SHORT_NAMES = {
    "lr": "eta alpha",
    "weight_decay": "wd decay weightdecay l2",
    "momentum": "mu mom beta",
    "dampening": "damp tau",
    "alpha": "beta2 b2",
    "initial_accumulator_value": "initial_accumulator",
}
OPTION_OF = {name: option for option, names in _SHORT_NAMES.items() for name in names.split()}
ROLE_OF = {name: role for role, names in ROLES.items() for name in names.split()}
_PLURAL, _TENSOR = re.compile("(s?_list|s)$"), re.compile("_(t|tensor)$")


def readings(name: str) -> list[str]:
    """As it stands, without the ending that marks a tensor, and in the singular."""
    return [name, _TENSOR.sub("", name), _PLURAL.sub("", name)]


def is_plural(name: str) -> bool:
    return bool(_PLURAL.search(name)) and name not in ("num_steps", "n_steps", "iterations")


def names_a_tensor(name: str) -> bool:
    return bool(_TENSOR.search(name))
