"""What the operations of PyTorch, NumPy and `math` do to symbols, cell by cell."""

import math
from functools import partial, reduce
from typing import Any

from steplaw.tracing.nodes import CONDITIONS, ONE, ZERO, Node, const, make, rewritten
from steplaw.tracing.paths import PATH, refuse
from steplaw.tracing.symbols import OPERATIONS, Operation, apply, cellwise, is_tensor

LARGEST_POWER, TWO = 8, const(2)


def named(names: str, operation: Operation) -> None:
    OPERATIONS.update(dict.fromkeys(names.split(), operation))


def _formula(names: str, formula: Operation) -> None:
    named(names, lambda *operands: cellwise(formula, *operands))


def power(base: Node, exponent: Node) -> Node:
    """Of the kinds that have an error bound."""
    if exponent.op == "const":
        return _constant_power(base, exponent.label)
    if exponent.is_whole and base.op in ("option", "given", "const"):
        return make("pow", base, exponent)
    if base.op == "const" or (base.is_whole and exponent.reads_only("option", "given", "count")):
        return make("pow", base, exponent)
    refuse("steplaw has no error bound for this power", base if exponent.is_whole else exponent)


def _constant_power(base: Node, exponent: float) -> Node:
    if base.is_whole and not exponent.is_integer() and exponent not in (0.5, -0.5):
        return make("pow", base, const(exponent))
    if exponent < 0:
        return make("div", ONE, _constant_power(base, -exponent))
    if exponent.is_integer() and exponent <= LARGEST_POWER:
        return make("pow", base, const(exponent))
    if exponent == 1 / 3:
        return make("div", ONE, make("inverse_cbrt", base))
    if (4 * exponent).is_integer() and exponent <= LARGEST_POWER:
        return _constant_power(make("sqrt", base), 2 * exponent)
    refuse(f"steplaw has no error bound for a power of {exponent:g}", needs=base)


def _of_plain_numbers(name: str, *operands: Node) -> Node:
    for each in operands:
        if not each.is_plain:
            refuse(f"steplaw has no error bound for {name} of data, state or options", needs=each)
    return make(name, *operands)


def _exp(x: Node) -> Node:
    return make("exp", x) if x.is_plain else power(const(math.e), x)


def _sigmoid(x: Node) -> Node:
    return make("div", ONE, make("add", ONE, _exp(make("neg", x))))


def _truth(x: Node) -> Node:
    return make("ne", x, ZERO)


def _bit(x: Node) -> Node:
    if x.is_plain and x.op not in CONDITIONS and x not in (ZERO, ONE):
        refuse("it computes with the bits of a number")
    return _truth(x)


def _not(x: Node) -> Node:
    return make("not", _bit(x))


def _scaled(op: str, x: Any, other: Any, *, alpha: Any = 1) -> Any:
    if all(is_tensor(y) and y.storage_.is_whole and y.node.op in CONDITIONS for y in (x, other)):
        refuse("it adds two masks, and their sum may be a mask again")
    return cellwise(lambda x, y, a: make(op, x, make("mul", a, y)), x, other, alpha)


def _added(op: str, x: Any, tensor1: Any, tensor2: Any, value: Any = 1) -> Any:
    def formula(x: Node, y: Node, z: Node, value: Node) -> Node:
        return make("add", x, make(op, make("mul", value, y), z))

    return cellwise(formula, x, tensor1, tensor2, value)


def _clamp(x: Any, min: Any = None, max: Any = None, a_min: Any = None, a_max: Any = None) -> Any:
    for op, limit in [("max", min), ("max", a_min), ("min", max), ("min", a_max)]:
        x = x if limit is None else cellwise(partial(make, op), x, limit)
    return x


def where(test: Any, input: Any, other: Any) -> Any:
    is_one_number = not any(axis.places for axis in getattr(test, "axes", ()))

    def formula(test: Node, x: Node, y: Node) -> Node:
        PATH.get().tests.add(test := _truth(test))
        if is_one_number:  # so each side knows the answer, even within its sums
            x, y = rewritten(x, {test: ONE}.get), rewritten(y, {test: ZERO}.get)
        return make("where", test, x, y)

    return cellwise(formula, test, input, other)


def extreme(op: str, *operands: Any) -> Any:
    return reduce(partial(cellwise, partial(make, op)), operands)


def _lerp(start: Any, end: Any, weight: Any) -> Any:
    return cellwise(partial(make, "lerp"), start, end, weight)


for _op, _names in {
    "mul": "mul multiply",
    "div": "div divide true_divide",
    "neg": "neg negative",
    "abs": "abs absolute fabs",
    "sqrt": "sqrt",
    "sign": "sign sgn",
    "gt": "gt greater",
    "ne": "ne not_equal",
}.items():
    _formula(_names, partial(make, _op))
for _op in ("log", "cos", "floor", "ceil"):
    _formula(_op, partial(_of_plain_numbers, _op))
_formula("remainder rem", partial(_of_plain_numbers, "mod"))
_formula("floor_divide", partial(_of_plain_numbers, "floordiv"))
_formula("lt less", lambda x, y: make("gt", y, x))
_formula("ge greater_equal", lambda x, y: make("not", make("gt", y, x)))
_formula("le less_equal", lambda x, y: make("not", make("gt", x, y)))
_formula("eq equal", lambda x, y: make("not", make("ne", x, y)))
_formula("invert logical_not", _not)
_formula("logical_and bitwise_and", lambda x, y: make("and", _bit(x), _bit(y)))
_formula("logical_or bitwise_or", lambda x, y: make("not", make("and", _not(x), _not(y))))
_formula("pos positive", lambda x: x)
_formula("isfinite", lambda x: ONE)
_formula("isnan isinf", lambda x: ZERO)
_formula("pow power float_power", power)
_formula("exp", _exp)
_formula("sigmoid logistic", _sigmoid)
_formula("tanh", lambda x: make("sub", make("mul", TWO, _sigmoid(make("mul", TWO, x))), ONE))
_formula("square", lambda x: power(x, TWO))
_formula("rsqrt", lambda x: power(x, const(-0.5)))
_formula("cbrt", lambda x: power(x, const(1 / 3)))
_formula("reciprocal", lambda x: make("div", ONE, x))
_formula("relu", lambda x: make("max", x, ZERO))
_formula("copysign", lambda x, y: make("where", make("gt", ZERO, y), *_either_sign(x)))
named("add", partial(_scaled, "add"))
named("sub subtract", partial(_scaled, "sub"))
named("addcmul", partial(_added, "mul"))
named("addcdiv", partial(_added, "div"))
named("maximum fmax", partial(extreme, "max"))
named("minimum fmin", partial(extreme, "min"))
named("clamp clip", _clamp)
named("clamp_min", lambda x, min: _clamp(x, min))
named("clamp_max", lambda x, max: _clamp(x, None, max))
named("lerp", _lerp)
named("where", where)
named("masked_fill", lambda x, mask, value: where(mask, value, x))
named("nan_to_num", lambda x, *_, **__: where(apply("isfinite", x), x, 0))


def _either_sign(x: Node) -> tuple[Node, Node]:
    return make("neg", make("abs", x)), make("abs", x)
