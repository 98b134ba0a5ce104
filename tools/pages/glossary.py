"""The words that the generated tables put beside names taken from the code."""

# The Greek letters are meant.
# ruff: noqa: RUF001

from typing import NamedTuple


class Piece(NamedTuple):
    symbol: str
    meaning: str


# In both tables, a key `(rule, name)` overrides a key `name`.
STATE = {
    "momentum_buffer": Piece("b", "discounted sum of past directions"),
    "velocity": Piece("v", "discounted sum of past moves"),
    "estimate": Piece("d", "estimate of the true gradient"),
    "moment": Piece("m", "moving average of gradients"),
    "grad_sq_sum": Piece("S", "sum of all squared gradients so far"),
    "accumulator": Piece("a", "scaled gradients, or a sum of squares"),
    "exp_avg": Piece("m", "moving average of gradients"),
    "exp_avg_sq": Piece("v", "moving average of their squares"),
    "max_exp_avg_sq": Piece("u", "largest v so far"),
    "sum": Piece("s", "sum of all squared gradients so far"),
    "square_avg": Piece("v", "moving average of squared gradients"),
    "grad_avg": Piece("a", "moving average of gradients"),
    "exp_inf": Piece("u", "fading maximum of the gradients' sizes"),
    "acc_delta": Piece("w", "moving average of squared moves, before lr"),
    "mu_product": Piece("P", "product of the momenta of all steps so far"),
    "variance": Piece("v", "average of squared gradients, where not factored"),
    "row_var": Piece("r", "average of the row means of squared gradients"),
    "col_var": Piece("c", "average of their column means"),
    ("muon", "momentum_buffer"): Piece("m", "moving average of gradients"),
}

# A symbol in the derivation, and a meaning.
OPTIONS = {
    "lr": Piece("η", "learning rate"),
    "learning_rate": Piece("η", "learning rate"),
    "momentum": Piece("μ", "share of the past that a step keeps"),
    "dampening": Piece("τ", "share of a new gradient that the buffer leaves out"),
    "weight_decay": Piece("λ", "strength of the penalty λp²/2"),
    "norm_coefficient": Piece("λ", "strength of the penalty λp²/2"),
    "nesterov": Piece("", "look one step ahead"),
    "mode": Piece("", "`standard`, or `nesterov` to look one step ahead"),
    "maximize": Piece("σ = −1", "climb instead of descending"),
    "betas": Piece("β₁, β₂", "shares of the past that m and v keep"),
    "eps": Piece("ε", "added to the root, to keep the divisor from 0"),
    "amsgrad": Piece("", "divide by the largest v so far"),
    "lr_decay": Piece("δ", "how fast the rate falls with each step"),
    "initial_accumulator_value": Piece("s₀", "where the sum of squares starts"),
    "alpha": Piece("α", "share of the past that a step keeps"),
    "centered": Piece("", "measure the spread about the mean, not about 0"),
    "k": Piece("k", "scale of the step size"),
    "w": Piece("w", "offset under the cube root"),
    "c": Piece("c", "scale of the momentum weight"),
    "grad_sq_init": Piece("S₀", "where the sum of squares starts"),
    "accumulator": Piece("", "`momentum` or `adagrad`"),
    "decoupled_weight_decay": Piece("", "shrink p, and leave the gradient alone"),
    "momentum_decay": Piece("ψ", "how fast the momentum rises"),
    "rho": Piece("ρ", "share of the past that v and w keep"),
    "beta2_decay": Piece("", "step t gives the new squares a weight of t to this power"),
    "d": Piece("", "largest root mean square of the update, before alpha"),
    "ns_coefficients": Piece("a, b, c", "`ns_a`, `ns_b` and `ns_c` of the iteration"),
    "ns_steps": Piece("", "number of iterations"),
    "adjust_lr_fn": Piece("", "`original` or None, or `match_rms_adamw`: the shape scale"),
    ("lion", "betas"): Piece("β₁, β₂", "shares of the past in the sign, and in the stored m"),
    ("adamax", "betas"): Piece("β₁, β₂", "shares of the past that m and u keep"),
    ("adamax", "eps"): Piece("ε", "added to each gradient's size, to keep u from 0"),
    ("adadelta", "eps"): Piece("ε", "added under both roots; it sets the size of the first move"),
    ("adafactor", "lr"): Piece("η", "step size, as a share of the parameter's size"),
    ("adafactor", "eps"): Piece(
        "ε₁, ε₂", "`eps1` and `eps2`: floors under the divisor and that size"
    ),
    ("muon", "eps"): Piece("ε", "floor under the norm"),
    ("sgd.onnx", "beta"): Piece("β", "weight of each gradient but the first"),
    ("storm.caffe2", "lr"): Piece("−k", "scale of the rate; **negative** to descend"),
    ("storm.caffe2", "momentum"): Piece("c", "scale of alpha; larger means **less** memory"),
    ("storm.caffe2", "beta"): Piece("w", "offset under the cube root"),
}


def state_piece(rule, name):
    return STATE.get((rule, name)) or STATE[name]


OPERATIONS = {
    "mad": "`mad(a, x, y)` is `a * x + y`. It rounds twice, unless the profile says otherwise.",
    "mad2": "`mad2(a, x, b, y)` is `mad(b, y, a * x)`.",
    "lerp": "`lerp(x, y, w)` is `mad(w, y - x, x)` for a `w` below 0.5 in size, "
    "and otherwise `mad(w - 1, y - x, y)`.",
    "wide": "`wide(x)` carries what it meets into float64, if the profile widens.",
    "narrow": "`narrow(x)` rounds to the tensor's format.",
    "sum": "`sum` adds over the cells from left to right, starting from 0.",
}
