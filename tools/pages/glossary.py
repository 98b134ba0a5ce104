"""The words that the generated tables put beside names taken from the code."""

# The Greek letters are meant.
# ruff: noqa: RUF001

from typing import NamedTuple


class Piece(NamedTuple):
    symbol: str
    meaning: str


# In STATE and OPTIONS, a key `(rule, name)` overrides a key `name`.
STATE = {
    "momentum_buffer": Piece("b", "exponentially weighted sum of past gradients"),
    "velocity": Piece("v", "exponentially weighted sum of past moves"),
    "estimate": Piece("d", "estimate of the true gradient"),
    "moment": Piece("m", "moving average of gradients"),
    "grad_sq_sum": Piece("S", "sum of all squared gradients so far"),
    "accumulator": Piece("a", "momentum, or a sum of squared gradients"),
    "exp_avg": Piece("m", "moving average of gradients"),
    "exp_avg_sq": Piece("v", "moving average of squared gradients"),
    "max_exp_avg_sq": Piece("u", "largest v so far"),
    "sum": Piece("s", "sum of all squared gradients so far"),
    "square_avg": Piece("v", "moving average of squared gradients"),
    "grad_avg": Piece("a", "moving average of gradients"),
    "exp_inf": Piece("u", "decaying maximum of absolute gradients"),
    "acc_delta": Piece("w", "moving average of Δ²"),
    "mu_product": Piece("P", "product of the μ of all steps so far"),
    "variance": Piece("v", "moving average of squared gradients, if not factored"),
    "row_var": Piece("r", "moving average of the row means of squared gradients"),
    "col_var": Piece("c", "moving average of their column means"),
    ("muon", "momentum_buffer"): Piece("m", "moving average of gradients"),
    ("rmsprop", "momentum_buffer"): Piece("b", "exponentially weighted sum of scaled gradients"),
}

# The symbol that stands for an option in a page's update and derivation, and its meaning.
OPTIONS = {
    "lr": Piece("η", "learning rate"),
    "learning_rate": Piece("η", "learning rate"),
    "momentum": Piece("μ", "momentum factor"),
    "dampening": Piece("τ", "fraction of a new gradient that the buffer leaves out"),
    "weight_decay": Piece("λ", "weight decay"),
    "norm_coefficient": Piece("λ", "weight decay"),
    "nesterov": Piece("", "use Nesterov momentum"),
    "mode": Piece("", "`standard` or `nesterov` momentum"),
    "maximize": Piece("", "negate the gradient, to maximize the objective"),
    "betas": Piece("β₁, β₂", "decay rates of m and v"),
    "eps": Piece("ε", "added to the square root, to avoid dividing by 0"),
    "amsgrad": Piece("", "use the largest v so far in place of v"),
    "lr_decay": Piece("δ", "how fast the learning rate falls"),
    "initial_accumulator_value": Piece("s₀", "initial value of s"),
    "alpha": Piece("α", "decay rate of the moving averages"),
    "centered": Piece("", "divide by the standard deviation of the gradients"),
    "k": Piece("k", "scale of the step size"),
    "w": Piece("w", "offset under the cube root"),
    "c": Piece("c", "scale of the momentum weight"),
    "grad_sq_init": Piece("S₀", "initial value of S"),
    "accumulator": Piece("", "`momentum` or `adagrad`"),
    "decoupled_weight_decay": Piece("", "decay p directly, as AdamW does"),
    "momentum_decay": Piece("ψ", "how fast μ rises towards β₁"),
    "rho": Piece("ρ", "decay rate of v and w"),
    "beta2_decay": Piece("τ", "exponent in the schedule of β"),
    "d": Piece("d", "clipping threshold for the root mean square of u"),
    "ns_coefficients": Piece("a, b, c", "coefficients; reports say `ns_a`, `ns_b` and `ns_c`"),
    "ns_steps": Piece("", "number of Newton–Schulz iterations"),
    "adjust_lr_fn": Piece("", "None, `original` or `match_rms_adamw`: scaling by shape"),
    ("lion", "betas"): Piece("β₁, β₂", "weight of the old m in c, and in the new m"),
    ("adamax", "betas"): Piece("β₁, β₂", "decay rates of m and u"),
    ("adamax", "eps"): Piece("ε", "added to the absolute gradient, to keep u above 0"),
    ("adadelta", "eps"): Piece("ε", "added under both roots; sets the size of the first move"),
    ("adafactor", "lr"): Piece("η", "step size, relative to the root mean square of p"),
    ("adafactor", "eps"): Piece("ε₁, ε₂", "lower limits; reports say `eps1` and `eps2`"),
    ("muon", "eps"): Piece("ε", "lower limit of the norm"),
    ("sgd.onnx", "alpha"): Piece("α", "momentum factor"),
    ("sgd.onnx", "beta"): Piece("β", "weight of each gradient after the first"),
    ("storm.caffe2", "lr"): Piece("−k", "scale of the step size; **negative** to descend"),
    ("storm.caffe2", "momentum"): Piece("c", "scale of α; a larger value means **less** momentum"),
    ("storm.caffe2", "beta"): Piece("w", "offset under the cube root"),
}

# By the suffix of a named dialect, or else by the rule. Any other rule is PyTorch's.
FRAMEWORKS = {
    "optax": "Optax",
    "keras": "Keras",
    "mlx": "MLX",
    "onnx": "ONNX",
    "timm": "timm",
    "transformers": "transformers",
    "lion": "the authors",
    "lamb": "the default",
}


def state_piece(rule, name):
    return STATE.get((rule, name)) or STATE[name]


def option_piece(rule, name):
    return OPTIONS.get((rule, name)) or OPTIONS[name]


def letters(rule):
    """For the parameter, and for what a step takes."""
    return {"storm": ("p", "(g, h)"), "regression": ("w", "(x, y)")}.get(rule, ("p", "g"))


def framework(rule):
    _, _, suffix = rule.partition(".")
    return FRAMEWORKS[suffix] if suffix else FRAMEWORKS.get(rule, "PyTorch")
