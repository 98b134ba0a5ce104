"""The two ideas behind every rule: a step minimizes a model, and state is a weighted sum."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from types import MappingProxyType
from typing import Any, TypeAlias

from sympy import Add, Expr, Max, Min, Mul, Rational, S, Symbol, diff, solve, sqrt, symbols

Real: TypeAlias = float | Fraction | Expr
Rates: TypeAlias = Real | Sequence[Real]
Choices: TypeAlias = Mapping[str, str]  # where a dialect departs from PyTorch
Vector: TypeAlias = tuple[Expr, ...]
Tensor: TypeAlias = Any  # one expression, or a NumPy array of them where a rule couples its cells


@dataclass(frozen=True)
class Point:
    """Where a step ends."""

    param: Tensor
    state: Mapping[str, Tensor] = field(default_factory=dict)
    grad: Expr | None = None  # what is left in the caller's gradient, if the rule writes there


PYTORCH: Choices = MappingProxyType({})

x = Symbol("x")
p, g, d, eta, H, decay, sign = symbols("p g d eta H lambda sigma")

# The loss near p, as far as one gradient shows it. sigma is -1 to maximize, and +1 otherwise.
OBJECTIVE = sign * g * (x - p) + decay * x**2 / 2
SLOPE = diff(OBJECTIVE, x).subs(x, p)

# A step trusts a slope d only near p: moving costs the squared distance in a metric H.
MODEL = d * (x - p) + H * (x - p) ** 2 / (2 * eta)
(MOVE,) = (root - p for root in solve(diff(MODEL, x), x))
MOVE = MOVE.simplify()


def exact(value: Real) -> Expr:
    return value if isinstance(value, Expr) else Rational(*Fraction(value).as_integer_ratio())


def is_on(option: Expr) -> bool:
    """The one test of a number's value that the spec makes. A symbol stands for any but zero."""
    return bool(option != 0)


def vector(values: Sequence[Real]) -> Vector:
    return tuple(exact(value) for value in values)


def slope(param: Expr, gradient: Real, weight_decay: Real, maximize: bool = False) -> Expr:
    """The derivative at `param` of the regularized objective."""
    orientation = S.NegativeOne if maximize else S.One
    return SLOPE.xreplace(
        {p: param, g: exact(gradient), decay: exact(weight_decay), sign: orientation}
    )


def move(direction: Expr, rate: Expr, metric: Expr = S.One) -> Expr:
    """From the present point to the model's stationary point: its minimum, at a positive rate."""
    return MOVE.xreplace({d: direction, eta: rate, H: metric})


def metric_of(square: Expr, eps: Real, choices: Choices) -> Expr:
    """eps keeps the metric from vanishing: as a length, or as a squared one."""
    if choices.get("eps") == "inside-root":
        return sqrt(square + exact(eps))
    return sqrt(square) + exact(eps)


def faded_sum(terms: Sequence[Expr], kept: Sequence[Expr]) -> Expr:
    """Each term, times the share that every later step kept of the past."""
    return Add(*(Mul(term, *kept[index + 1 :]) for index, term in enumerate(terms)))


def discounted_sum(terms: Sequence[Expr], discount: Real) -> Expr:
    """Each term, times the discount to the power of its age."""
    return faded_sum(terms, [exact(discount)] * len(terms))


def moving_average(samples: Sequence[Expr], discount: Real) -> Expr:
    """A mean with geometric weights over an endless past, in which all earlier samples are 0."""
    return (1 - exact(discount)) * discounted_sum(samples, discount)


def squares(values: Sequence[Expr]) -> Vector:
    return tuple(value**2 for value in values)


def total_weight(discount: Real, steps: Any) -> Expr:
    """The moving average of so many ones. Dividing by it is the bias correction."""
    return 1 - exact(discount) ** S(steps)


def largest(*values: Expr) -> Expr:
    """SymPy would try long to put symbols in order, so only numbers are compared."""
    return Max(*values, evaluate=all(each.is_number for each in values))


def smallest(*values: Expr) -> Expr:
    return Min(*values, evaluate=all(each.is_number for each in values))
