"""Muon (Jordan and others 2024), as PyTorch defines it (spec/muon.md). It steps matrices.

m = momentum * m + (1 - momentum) * g
d = (1 - momentum) * g + momentum * m                  with Nesterov, else m
x = d / max(|d|, eps)
x = a * x + (b * x x' + c * (x x')^2) x                five times, in bfloat16
p = p * (1 - lr * weight_decay) - lr * sqrt(max(1, rows / columns)) * x
"""

import ast
import math
from dataclasses import replace
from functools import cache
from typing import Protocol

from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.numbers.formats import FORMATS
from steplaw.rules import common
from steplaw.rules.common import bias_correction, decayed_before, loss_gradient
from steplaw.rules.options import Option, Spelling, several, word_for_flag
from steplaw.rules.rule import COUNT, Choice, Rule
from steplaw.rules.step import State, Stepped

DIVERGED = 2.0  # the iteration keeps every singular value below about 1.2
MOST_ITERATIONS = 99


class Options(common.Decay[N], Protocol[N]):
    momentum: N
    nesterov: bool
    ns_a: N
    ns_b: N
    ns_c: N
    eps: N
    ns_steps: int
    match_rms: bool


def step(ar: Arithmetic[N], o: Options[N], p: N, g: N, state: State[N], t: int) -> Stepped[N]:
    m, d = direction(ar, o, loss_gradient(ar, o, p, g), state.get("momentum_buffer", ar.zero), t)
    inner = ar.in_format(FORMATS.get(o.chosen["iteration"]))
    sides = shape_of_matrices(o, ar.shape(p))
    x = orthogonalized(inner, o, inner.converted(reshaped(ar, d, sides)))
    move = inner.wide(x) * (inner.option(o.lr) * scale(inner, o, *sides[-2:]))
    new = decayed_before(ar, o, p) - reshaped(ar, ar.converted(move), ar.shape(p))
    return Stepped(new, {"momentum_buffer": m})


def shape_of_matrices(o: Options[N], shape: tuple[int, ...]) -> tuple[int, ...]:
    if len(shape) == 2:
        return shape
    return {"flattened": (shape[0], math.prod(shape[1:])), "stacked": shape}[o.chosen["tensors"]]


def reshaped(ar: Arithmetic[N], x: N, shape: tuple[int, ...]) -> N:
    if len(shape) == len(ar.shape(x)):
        return x
    return ar.rearranged(x, lambda cells: cells.reshape(shape))


def direction(ar: Arithmetic[N], o: Options[N], g: N, m: N, t: int) -> tuple[N, N]:
    """With the new momentum."""
    beta = o.momentum
    weight = ar.one - beta if o.chosen["momentum"] == "average" else ar.one
    m = ar.add_products(beta, m, weight, g)
    is_corrected = o.chosen["correction"] == "momentum"
    if not o.nesterov:
        return m, m / bias_correction(ar, beta, t) if is_corrected else m
    if is_corrected:
        weight = weight / bias_correction(ar, beta, t)
        beta = beta / bias_correction(ar, beta, t + 1)
    return m, ar.add_products(beta, m, weight, g)


def orthogonalized(ar: Arithmetic[N], o: Options[N], d: N) -> N:
    rows, columns = ar.shape(d)[-2:]
    if rows > columns:  # the result is the same, and the Gram matrix smaller
        return ar.transposed(orthogonalized(ar, o, ar.transposed(d)))
    x = normalized(ar, o, d)
    if o.chosen["coefficients"] == "options":
        a, b, c = ar.option(o.ns_a), ar.option(o.ns_b), ar.option(o.ns_c)
        for _ in range(o.ns_steps):
            x = ar.kept(newton_schulz(ar, x, a, b, c), at_most=DIVERGED)
        return x
    for row in table_of(o.chosen["coefficients"]):
        x = ar.kept(newton_schulz(ar, x, *map(ar.scalar, row)))
    return x


def normalized(ar: Arithmetic[N], o: Options[N], d: N) -> N:
    d = ar.kept(d)
    norm, eps = ar.narrow(ar.sqrt(ar.sum_along(ar.wide(d) * d, -2, -1))), ar.option(o.eps)
    return ar.kept(d / (ar.maximum(norm, eps) if o.chosen["eps"] == "floor" else norm + eps))


def newton_schulz(ar: Arithmetic[N], x: N, a: N, b: N, c: N) -> N:
    gram = ar.narrow(ar.matrix_product(ar.wide(x), ar.transposed(x)))
    polynomial = ar.narrow(b * ar.wide(gram) + c * ar.matrix_product(ar.wide(gram), gram))
    return ar.narrow(a * ar.wide(x) + ar.matrix_product(ar.wide(polynomial), x))


def scale(ar: Arithmetic[N], o: Options[N], rows: int, columns: int) -> N:
    kind = "rms" if o.match_rms else o.chosen["scale"]
    if kind == "rms":
        return ar.scalar(0.2) * ar.sqrt(ar.scalar(max(rows, columns)))
    if kind == "none":
        return ar.one
    return ar.sqrt(ar.scalar(max(rows, columns)) / ar.scalar(columns if kind == "tall" else rows))


@cache
def table_of(text: str) -> tuple[tuple[float, float, float], ...]:
    """The coefficients of each iteration, from a list of triples as Python writes it."""
    form = f'"options", or 1 to {MOST_ITERATIONS} triples as in [(8.2, -22, 16), (4, -2.8, 0.5)]'
    try:
        table = tuple((float(a), float(b), float(c)) for a, b, c in ast.literal_eval(text))
    except (ValueError, TypeError, SyntaxError, OverflowError, RecursionError, MemoryError):
        table = ()
    if not 0 < len(table) <= MOST_ITERATIONS or not math.isfinite(sum(map(sum, table))):
        raise ValueError(f"coefficients must be {form}, not {text[:60]!r}")
    return table


def _coefficient(letter: str, default: float, *dyadic: float) -> Option:
    named = Option(f"ns_{letter}", default, aliases=(f"muon_{letter}",), clause="the-iteration")
    return replace(named, dyadic=dyadic, changeable=False, is_searched=False)


def _original_if_none(word: object) -> tuple[object, ...]:
    return _ADJUST.decode("original" if word is None else word)


_ADJUST = word_for_flag("adjust_lr_fn", "match_rms", "original", "match_rms_adamw")
_COEFFICIENTS = several("ns_coefficients", "ns_a", "ns_b", "ns_c")
MUON = Rule(
    "muon",
    summary="PyTorch's Muon, which moves a matrix along its orthogonalized momentum",
    class_name="Muon",
    options=(
        common.learning_rate(1e-3),
        replace(common.WEIGHT_DECAY, default=0.1),
        Option(
            "momentum",
            0.95,
            domain=common.ZERO_OR_MORE,
            dyadic=(0.5, 0.75),
            realistic=(0.95, 0.9),
            unusual=(0.0, -0.5),
            decay_rate=True,
            aliases=("beta",),
            clause="momentum",
        ),
        Option("nesterov", True, clause="momentum"),
        _coefficient("a", 3.4445, 3.0, 2.0),
        _coefficient("b", -4.775, -4.0, -1.5),
        _coefficient("c", 2.0315, 2.0, 0.5),
        # Keras's `epsilon` belongs to the AdamW that it gives other parameters to.
        replace(common.eps(1e-7), domain=None, unusual=(0.0,), aliases=("ns_eps",)),
        Option(
            "ns_steps", 5, domain="[0, 100)", dyadic=(1, 2), is_count=True, clause="the-iteration"
        ),
        Option("match_rms", False, clause="shape-scale"),
    ),
    spellings=(
        _COEFFICIENTS,
        replace(_COEFFICIENTS, keyword="ns_coeffs"),
        Spelling(_ADJUST.keyword, _ADJUST.options, _ADJUST.encode, _original_if_none),
    ),
    keyword_defaults={"adjust_lr_fn": None},
    lacks=(common.MAXIMIZE,),
    state={"momentum_buffer": "like_param"},
    choices={
        "iteration": Choice(
            {
                "bfloat16": "the iteration runs in bfloat16, or wider",
                "float16": "the iteration runs in float16, or wider",
                "input": "the iteration runs in the format of the rest of the step",
            },
            "the-iteration",
        ),
        "momentum": Choice(
            {
                "average": "the momentum is a moving average of the gradients",
                "sum": "the momentum is a discounted sum of the gradients",
            },
            "momentum",
        ),
        "correction": Choice(
            {
                "none": "there is no bias correction",
                "momentum": "the momentum is bias-corrected, and so is each term of Nesterov's",
            },
            "momentum",
        ),
        "eps": Choice(
            {"floor": "eps is a floor under the norm", "added": "eps is added to the norm"},
            "epsilon",
        ),
        "scale": Choice(
            {
                "tall": "the move is scaled by sqrt(max(1, rows / columns))",
                "wide": "the move is scaled by sqrt(max(1, columns / rows))",
                "rms": "the move is scaled by 0.2 * sqrt(max(rows, columns))",
                "none": "the move is not scaled for the shape",
            },
            "shape-scale",
        ),
        "tensors": Choice(
            {
                "matrices": "a tensor of more than two dimensions is refused",
                "flattened": "a tensor is one matrix, with its first axis as the rows",
                "stacked": "a tensor is a stack of matrices, which have its last two axes",
            },
            "tensors",
            ranks={"matrices": (2,), "flattened": (2, 3, 4, 5), "stacked": (2, 3, 4, 5)},
        ),
        "coefficients": Choice(
            {"options": "each of the ns_steps iterations has the same ns_coefficients"},
            "coefficients-for-each-iteration",
            spelled_out=lambda text: str(list(table_of(text))).replace(" ", ""),
            replaces=("ns_a", "ns_b", "ns_c", "ns_steps"),
        ),
        "decay": replace(
            common.DECAY, values={v: common.DECAY.values[v] for v in ("decoupled", "coupled")}
        ),
        "count": COUNT,
    },
    step=step,
)
_OTHERS = MUON.choose(iteration="input", eps="added")
RULES = (
    MUON,
    _OTHERS.choose(correction="momentum", scale="wide").named(
        "muon.optax", "Optax's contrib.muon", weight_decay=0.0, eps=1e-8
    ),
    _OTHERS.choose(momentum="sum", scale="rms").named(
        "muon.keras", "Keras's Muon", weight_decay=0.004
    ),
    _OTHERS.choose(decay="coupled").named("muon.mlx", "MLX's Muon", weight_decay=0.01),
    replace(MUON.choose(tensors="flattened"), smallest_side=4, largest_aspect=128).named(
        "muon.timm", "timm's Muon", lr=0.02, weight_decay=0.0, nesterov=False, match_rms=True
    ),
)
