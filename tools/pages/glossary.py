"""The words that the generated tables put beside names taken from the code."""

# The Greek letters are meant.
# ruff: noqa: RUF001

from typing import NamedTuple


class Piece(NamedTuple):
    symbol: str
    meaning: str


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
}

# A symbol in the derivation, and a meaning. A key `(rule, option)` overrides a key `option`.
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
    ("sgd.onnx", "beta"): Piece("β", "weight of each gradient but the first"),
    ("storm.caffe2", "lr"): Piece("−k", "scale of the rate; **negative** to descend"),
    ("storm.caffe2", "momentum"): Piece("c", "scale of alpha; larger means **less** memory"),
    ("storm.caffe2", "beta"): Piece("w", "offset under the cube root"),
}

OPERATIONS = {
    "mad": "`mad(a, x, y)` is `a * x + y`. It rounds twice, unless the profile says otherwise.",
    "mad2": "`mad2(a, x, b, y)` is `mad(b, y, a * x)`.",
    "lerp": "`lerp(x, y, w)` is `mad(w, y - x, x)` for a `w` below 0.5 in size, "
    "and otherwise `mad(w - 1, y - x, y)`.",
    "wide": "`wide(x)` carries what it meets into float64, if the profile widens.",
    "narrow": "`narrow(x)` rounds to the tensor's format.",
    "sum": "`sum` adds over the cells from left to right, starting from 0.",
}
