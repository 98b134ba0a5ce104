"""The usual names of a step function's arguments."""

from enum import Enum

from steplaw.subjects.state_names import COUNTER, USUAL_NAMES


class Role(Enum):
    PARAMETER = "the parameter"
    GRADIENT = "the gradient"
    PREVIOUS_GRADIENT = "the gradient at the previous point"
    COUNT = "the step count, from 1"
    IS_FIRST = "whether this is the first step"
    SIZE = "the number of cells"
    SEED = "a new seed at each call"
    MASTER = "a float32 copy of the parameter"
    COMPENSATION = "what rounding has held back, from zero"
    GRAD_SCALE = "the loss scale"
    FOUND_INF = "whether the step must be skipped"


ROLES = {
    Role.PARAMETER: "p param params parameter parameters w weight weights x theta var",
    Role.GRADIENT: "g grad grads gradient gradients d_p dp dw dx",
    Role.PREVIOUS_GRADIENT: "previous previous_grad previous_grads prev_grad g_prev prev_g",
    Role.COUNT: " ".join(USUAL_NAMES[COUNTER]),
    Role.IS_FIRST: "first first_step is_first is_first_step first_run",
    Role.SIZE: "n numel n_elements num_elements size",
    Role.SEED: "seed",
    Role.MASTER: "master master_param master_weight master_weights p32 p_fp32",
    Role.COMPENSATION: "compensation kahan kahan_comp comp",
    Role.GRAD_SCALE: "grad_scale",
    Role.FOUND_INF: "found_inf",
}

# Where two of a rule's options share a short name, the first that is still free takes it.
OPTIONS = {
    "lr": ["eta", "alpha"],
    "weight_decay": ["wd", "decay", "weightdecay", "l2"],
    "momentum": ["mu", "mom", "beta"],
    "dampening": ["damp", "tau"],
    "alpha": ["beta2", "b2"],
    "initial_accumulator_value": ["initial_accumulator"],
}
