"""Sums in any order, and what rules build from maxima and selections."""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np

from proofs.provers.grids import Claim, Inputs, for_all
from proofs.theorem import Claims, by_z3
from steplaw.bound import tally
from steplaw.bound.enclosure import Enclosure, EnclosureArithmetic
from steplaw.bound.tally import POWER_OF_TWO, Tally
from steplaw.numbers.formats import FLOAT32

AR = EnclosureArithmetic(FLOAT32)
SHAPE = (2, 3)


def _tally(x: Inputs, name: str) -> Tally:
    """Any that is not of zero."""
    depth, terms, least = (x.size(f"{each} of {name}") for each in ("depth", "terms", "least"))
    return Tally(POWER_OF_TWO + depth, 1 + terms, least)


def _counts(of: Tally | None) -> list[Any]:
    assert of is not None
    return [of.depth, of.terms, of.least]


def _fields(of: Enclosure) -> list[Any]:
    return [of.value, of.magnitude, of.reach, of.inherited, *_counts(of.tally)]


def _enclosure(fields: Sequence[Any]) -> Enclosure:
    value, magnitude, reach, inherited, *counts = fields
    return Enclosure(AR, value, magnitude, reach, inherited, 0.0, np.False_, 1, 2, Tally(*counts))


def _cell(x: Inputs, name: str) -> Enclosure:
    sizes = [x.size(f"{each} of {name}") for each in ("magnitude", "reach", "inherited")]
    return _enclosure([x.real(name), *sizes, *_counts(_tally(x, name))])


def _all_equal(left: Sequence[Any], right: Sequence[Any]) -> Any:
    return reduce(operator.and_, (a == b for a, b in zip(left, right, strict=True)))


def _same_bound(left: Enclosure, right: Enclosure) -> Any:
    return _all_equal(*([*_fields(each), each.depth, each.terms] for each in (left, right)))


def _tensor(cells: Any) -> Enclosure:
    return _enclosure(np.frompyfunc(lambda cell: tuple(_fields(cell)), 1, 7)(cells))


def _reduced(operation: Any, cells: Any, **along: Any) -> Any:
    """On an array of objects, NumPy's own would branch on each comparison."""
    return np.frompyfunc(operation, 2, 1, identity=None).reduce(cells, **along)


_NUMPY = SimpleNamespace(
    **vars(np) | {"max": partial(_reduced, np.maximum), "min": partial(_reduced, np.minimum)}
)


@by_z3("oracle", control="a sum along an axis is said to run along the other", rows_axis=1)
def sums_have_one_bound_in_any_order(rows_axis: int = 0) -> Claims:
    """Adding is commutative and associative in value, magnitude, reach, inherited error and every
    count of roundings, so all orders of any number of terms have one bound. For a 2×3 tensor, it is
    the bound of `sum`, and of `sum_along` for either axis and for both."""

    def in_any_order(x: Inputs) -> Claim:
        a, b, c = (_cell(x, name) for name in "abc")
        return Claim(_same_bound(a + b, b + a) & _same_bound((a + b) + c, a + (b + c)))

    def of_a_tensor(x: Inputs) -> Claim:
        cells = np.empty(SHAPE, object)
        for at in np.ndindex(SHAPE):
            cells[at] = _cell(x, f"cell {at}")
        with mock.patch.object(tally, "np", _NUMPY):
            whole = AR.sum([_tensor(cells)])
            along = [AR.sum_along(_tensor(cells), *axes) for axes in ([rows_axis], [1], [0, 1])]
        goals = [_same_bound(whole, reduce(operator.add, cells.flat))]
        for found, lines in zip(along, (cells.T, cells, cells.reshape(1, -1)), strict=True):
            goals.append(np.size(found.value) == len(lines))
            for place, line in zip(range(np.size(found.value)), lines, strict=False):
                added = reduce(operator.add, line)
                fields = [each.flat[place] for each in _fields(found)]
                goals += [_all_equal(fields, _fields(added)), found.roundings == added.roundings]
        return Claim(reduce(operator.and_, goals))

    return map(for_all, (in_any_order, of_a_tensor))


_Law = Callable[[Tally, Tally, Tally], tuple[Tally, Tally]]
_LAWS: tuple[_Law, ...] = (
    lambda a, b, c: (a * b, b * a),
    lambda a, b, c: ((a * b) * c, a * (b * c)),
    lambda a, b, c: (a * (b + c), a * b + a * c),
)


@by_z3("oracle", control="terms that cancel are added", laws=[lambda a, b, c: (a, a + b + b)])
def regrouping_changes_no_tally(laws: Sequence[_Law] = _LAWS) -> Claims:
    """Commuting, associating and distributing products without a zero factor changes neither the
    half formats' counts of roundings nor their least product."""

    def claim(law: _Law, x: Inputs) -> Claim:
        return Claim(_all_equal(*map(_counts, law(*(_tally(x, name) for name in "abc")))))

    return (for_all(partial(claim, law)) for law in laws)


def _operand(x: Inputs, name: str, slack: float, may_overflow: bool = False) -> tuple[Any, ...]:
    """An input, a number, and that the number lies in the input's range."""
    value, error, off = x.real(name), x.size(f"error of {name}"), x.real(f"{name} is off by")
    operand = AR.inexact(value, error, np.bool_(may_overflow))
    return operand, value + off, abs(off) <= slack * operand.range().error


def _covers(result: Enclosure, number: Any) -> Any:
    return abs(number - result.value) <= result.inherited


@by_z3("oracle", control="an operand may be off by twice its error", slack=2)
def bound_holds_for_signs_and_minima(slack: float = 1) -> Claims:
    """In float32, for all operands in their ranges, a sign, an absolute value and a minimum lie
    within the inherited error of the new input that they become. That of a sign is at most three
    roundings of 1 if its operand's range excludes zero and cannot overflow. A selection whose test
    may overflow covers both its operands."""

    def sign(x: Inputs) -> Claim:
        a, number, is_near = _operand(x, "a", slack)
        result, known = AR.sign(a), a.range()
        is_open = (abs(known.value) <= known.error) | known.may_overflow
        is_sharp = result.inherited <= 3 * FLOAT32.unit_roundoff
        exact = np.where(number > 0, 1.0, np.where(number < 0, -1.0, 0.0))
        return Claim(_covers(result, exact) & (is_open | is_sharp), [is_near])

    def absolute(x: Inputs) -> Claim:
        a, number, is_near = _operand(x, "a", slack)
        return Claim(_covers(AR.absolute(a), abs(number)), [is_near])

    def minimum(x: Inputs) -> Claim:
        (a, b), numbers, given = zip(*(_operand(x, name, slack) for name in "ab"), strict=True)
        return Claim(_covers(AR.minimum(a, b), np.minimum(*numbers)), given)

    def selection(x: Inputs) -> Claim:
        (a, b), numbers, given = zip(*(_operand(x, name, slack) for name in "ab"), strict=True)
        result = AR.select(_operand(x, "test", slack, may_overflow=True)[0], a, b)
        return Claim(_covers(result, numbers[0]) & _covers(result, numbers[1]), given)

    return map(for_all, (sign, absolute, minimum, selection))
