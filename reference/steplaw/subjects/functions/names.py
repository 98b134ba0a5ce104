"""The usual names of a step function's arguments."""

from enum import Enum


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
    Role.COUNT: "t step count step_count step_num num_steps iteration",
    Role.IS_FIRST: "first first_step is_first is_first_step first_run",
    Role.SIZE: "n numel n_elements num_elements size",
    Role.SEED: "seed",
    Role.MASTER: "master master_param master_weight master_weights p32 p_fp32",
    Role.COMPENSATION: "compensation kahan kahan_comp comp",
    Role.GRAD_SCALE: "grad_scale",
    Role.FOUND_INF: "found_inf",
}

# Where two of a rule's options or states share a short name, the first that is still free takes it.
OPTIONS = {
    "lr": "eta step_size",
    "weight_decay": "wd weightdecay l2",
    "momentum": "mu mom beta",
    "dampening": "damp tau",
    "alpha": "beta2 b2",
    "initial_accumulator_value": "initial_accumulator",
}
STATES = {
    "exp_avg": "m m1 mu mom momentum moment moment1 first_moment",
    "exp_avg_sq": "v m2 nu moment2 second_moment",
    "max_exp_avg_sq": "vmax v_max max_v vhat v_hat",
    "exp_inf": "u v norm",
    "square_avg": "v sq s ms nu acc acc_grad avg_sq",
    "grad_avg": "mg gavg g_avg avg ga",
    "momentum_buffer": "buf buffer b m v mom vel velocity trace momentum_buf",
    "velocity": "v buf buffer b m vel momentum_buffer",
    "sum": "state_sum sum_sq s h v acc accum accumulator",
    "acc_delta": "u delta acc_update",
    "variance": "v",
    "row_var": "r row vr v_row",
    "col_var": "c col vc v_col",
    "estimate": "d m",
    "moment": "m d",
    "grad_sq_sum": "s",
}
