"""The first-order allowance, beside what each rounding really does to a result."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from proofs.provers.witnesses import comes_to, is_so, rounder
from proofs.theorem import Claims, by_enumeration
from steplaw.bound.first_order import (
    Allowance,
    NoAllowanceError,
    Tape,
    Traced,
    TracingArithmetic,
)
from steplaw.numbers.arrays import Array
from steplaw.numbers.formats import BFLOAT16, FLOAT16, FLOAT32, Format

Program = Callable[[TracingArithmetic, Traced, Traced], Traced]

_X, _Y = (np.sin(np.arange(6.0) + shift).reshape(2, 3) + 2 for shift in (0.4, 2.1))
_FINE = Format("fine", precision=50, exponent_bits=11)
_CUBE = np.sin(np.arange(12.0)).reshape(2, 2, 3) + 2

# Each with what NumPy makes of it.
_PROGRAMS: list[tuple[Program, Array]] = [
    (lambda ar, x, y: x * (x + y) + y, _X * (_X + _Y) + _Y),
    (lambda ar, x, y: x * (y - x) - y, _X * (_Y - _X) - _Y),
    (lambda ar, x, y: x / y + x + y, _X / _Y + _X + _Y),
    (lambda ar, x, y: -x + x * y, -_X + _X * _Y),
    (lambda ar, x, y: ar.sqrt(x) + x, np.sqrt(_X) + _X),
    (lambda ar, x, y: ar.inverse_cbrt(x) + x, 1 / np.cbrt(_X) + _X),
    (lambda ar, x, y: ar.power(x, 3) + ar.power(y, 1) + x, _X**3 + _Y + _X),
    (lambda ar, x, y: ar.real_power(3, x) + x, 3**_X + _X),
    (lambda ar, x, y: ar.maximum(x, y) + x * y, np.maximum(_X, _Y) + _X * _Y),
    (lambda ar, x, y: ar.matrix_product(ar.transposed(x), y), _X.T @ _Y),
    (
        lambda ar, x, y: ar.rearranged(x, lambda cells: cells[:, [2, 0, 0]]) * y,
        _X[:, [2, 0, 0]] * _Y,
    ),
    (
        lambda ar, x, y: ar.sum_along(x, 1) * y + ar.sum_along(y, 0),
        _X.sum(1, keepdims=True) * _Y + _Y.sum(0),
    ),
    (lambda ar, x, y: ar.transposed(ar.rearranged(x, np.ravel)), _X.ravel()),
    (lambda ar, x, y: ar.sum([x, y]) * x, (_X.sum() + _Y.sum()) * _X),
    (lambda ar, x, y: Traced(ar, _CUBE) * ar.sum_along(x, 0), _CUBE * _X.sum(0)),
    (lambda ar, x, y: ar.transposed(Traced(ar, _CUBE) * x), (_CUBE * _X).swapaxes(1, 2)),
    (lambda ar, x, y: ar.matrix_product(Traced(ar, _CUBE), ar.transposed(y)), _CUBE @ _Y.T),
    (
        lambda ar, x, y: ar.matrix_product(x, ar.transposed(Traced(ar, _CUBE) * y)),
        _X @ (_CUBE * _Y).swapaxes(1, 2),
    ),
    (
        lambda ar, x, y: ar.select(Traced(ar, 0.5), x, y) + ar.select(ar.zero, y, x * y),
        _X + _X * _Y,
    ),
]


def _direction(like: Array) -> Array:
    return np.cos(np.arange(like.size)).reshape(like.shape)


@by_enumeration("oracle", control="the result is weighed in another direction", turn=np.flip)
def sensitivities_are_derivatives(turn: Callable[[Array], Array] = np.asarray) -> Claims:
    """For 19 programs on 2 by 3 matrices, which use every operation: the traced result is NumPy's.
    The allowance for a rounding that moves either input is, to four digits, what such a move does
    to a weighted sum of the result."""
    for number, (program, expected) in enumerate(_PROGRAMS):
        direction = _direction(expected)

        def traced(x: Array, y: Array, program: Program = program) -> Traced:
            ar = TracingArithmetic(FLOAT32, Tape())
            return program(ar, Traced(ar, x), Traced(ar, y))

        yield is_so(f"program {number}", np.allclose(traced(_X, _Y).value, expected, 1e-12, 0))
        # One number, which is rounded very coarsely, moves each input along a pattern.
        for along_x, along_y in ((_direction(_X), 0 * _Y), (0 * _X, _direction(_Y))):
            tape = Tape()
            ar = TracingArithmetic(_FINE, tape)
            source = TracingArithmetic(FLOAT16, tape).converted(Traced(ar, 1.0))
            shift = ar.converted(source) - ar.one
            x, y = (
                Traced(ar, at) + shift * Traced(ar, along)
                for at, along in ((_X, along_x), (_Y, along_y))
            )
            allowed = tape.allowance(program(ar, x, y), turn(direction)).certain
            ends = [traced(_X + h * along_x, _Y + h * along_y).value for h in (1e-6, -1e-6)]
            slope = abs(np.vdot(direction, ends[0] - ends[1])) / 2e-6
            rounding = FLOAT16.unit_roundoff + FLOAT16.smallest_subnormal
            yield is_so(
                f"program {number}",
                math.isclose(allowed / rounding, slope, rel_tol=1e-4, abs_tol=1e-6),
            )


def _allowance(
    fmt: Format, step: Callable[[TracingArithmetic], Traced], direction: Any
) -> Allowance:
    tape = Tape()
    result = step(TracingArithmetic(fmt, tape))
    return tape.allowance(result, np.broadcast_to(direction, result.value.shape))


def _stops(step: Callable[[TracingArithmetic], object]) -> bool:
    try:
        step(TracingArithmetic(FLOAT16, Tape()))
    except NoAllowanceError:
        return True
    return False


@by_enumeration("oracle", control="cells that are alike are said to be independent", alike=0.5)
def roundings_are_weighed(alike: float = 1) -> Claims:
    """In bfloat16: the real roundings of a scalar and of the parameter come within a factor of 2 of
    the certain part. Those of other cells add as squares, but as one where the cells are alike in
    11 bits or tiny. Negating, moving and selecting cells, and the numbers 0 and 1, round nothing. A
    narrow operand narrows the result, and a sum of n terms adds √n roundings of float32. A root of
    zero passes no error on."""
    u, r, ties = BFLOAT16.unit_roundoff, rounder(BFLOAT16), np.full(4, 1 + 2.0**-8)

    def of_cells(cells: Any, direction: Any = 1, is_parameter: bool = False) -> Allowance:
        return _allowance(
            BFLOAT16, lambda ar: ar.converted(Traced(ar, cells, is_parameter)), direction
        )

    yield comes_to("a scalar", abs(r(ties[0]) - ties[0]) / of_cells(ties[0], -1).certain, 0.996)
    yield comes_to(
        "the parameter", abs(r(ties) - ties).sum() / of_cells(ties, 1, True).certain, 0.996
    )
    tiny = BFLOAT16.smallest_subnormal / 2
    yield comes_to("a subnormal", tiny / of_cells(tiny).certain, 0.499)
    for cells, direction, squares in (
        ([1, 1 + 2**-11], 1, 4 * alike),
        ([1, -1], [1, -1], 4),
        ([1, 1], [1, -1], 2),
        ([1, 1 + 2**-10], 1, 2),
        ([3, 4, 0], 1, 25),
        ([1, 2**-16, 2**-17], [0, 2**16, 2**17], 4),
        ([1, 2**-16 + 2**-26, 2**-17], [0, 2**16, 2**17], 2),
    ):
        found = of_cells(cells, direction)
        yield comes_to(f"{cells}", found.certain + found.variance / u**2, squares)
    for step in (
        lambda ar: ar.maximum(-Traced(ar, _X), Traced(ar, _Y)),
        lambda ar: ar.transposed(ar.rearranged(Traced(ar, _X), np.flip)),
        lambda ar: ar.maximum(ar.scalar(0), ar.option(ar.one)),
    ):
        yield is_so("nothing rounds", _allowance(BFLOAT16, step, 1) == (0, 0))
    long = np.resize([1.0, -1.0], (2, 2**10))
    for what, step, certain, deviation in (
        ("an option", lambda ar: ar.option(Traced(ar, 0.5)), 0.5, 0),
        (
            "mixed formats",
            lambda ar: Traced(ar.of_schedules, 3.0) * Traced(ar.in_format(None), 1.0),
            3,
            0,
        ),
        ("a schedule", lambda ar: ar.of_schedules.scalar(2**16), 1, 0),
        ("a decayed parameter", lambda ar: Traced(ar, [3, 4], True) * Traced(ar, [1, 1]), 7, 0),
        (
            "a wide parameter",
            lambda ar: Traced(ar.of_schedules, [3, 4], True) * Traced(ar, [1, 1]),
            0,
            5,
        ),
        ("a sum of the parameter", lambda ar: ar.sum_along(Traced(ar, [[3], [4]], True), 1), 0, 5),
        ("a long sum", lambda ar: ar.sum_along(Traced(ar, long), 1), 0, math.sqrt(2) / 2),
        ("one that is not 0", lambda ar: ar.sum_along(Traced(ar, long[0] + 2**-10), 0), 1.5, 0),
        (
            "a product of matrices",
            lambda ar: ar.matrix_product(Traced(ar, [[3]]), Traced(ar, [[1]])),
            6,
            0,
        ),
        ("a root of 1", lambda ar: ar.sqrt(ar.converted(Traced(ar, 1))), 1.5, 0),
        ("a root of 0", lambda ar: ar.sqrt(ar.scalar(3) - Traced(ar, 3)), 0, 0),
        ("0 to the 0", lambda ar: ar.power(ar.scalar(3) - Traced(ar, 3), 0), 1, 0),
        (
            "a stack of long products",
            lambda ar: ar.matrix_product(
                Traced(ar, np.ones((2, 3, 2**10))), Traced(ar, [long.T * [3, -3]] * 2)
            ),
            0,
            1.5 * math.sqrt(12),
        ),
        (
            "a long product",
            lambda ar: ar.matrix_product(
                Traced(ar, 0 * long + [[1], [0]]), Traced(ar, long.T * [3, -3])
            ),
            0,
            1.5 * math.sqrt(2),
        ),
    ):
        found = _allowance(BFLOAT16, step, 1)
        yield comes_to(what, found.certain / u, certain)
        yield comes_to(what, math.sqrt(found.variance) / u, deviation)


@by_enumeration("oracle", control="the allowance is said to be half as large", share=0.5)
def independent_errors_stay_within_their_allowance(share: float = 1) -> Claims:
    """For 1,000 errors of one size with independent signs, by the binomial distribution: the sum
    exceeds the allowance for a chance of 1e-9 with a lower chance, and three quarters of it with a
    higher one. A rehearsal moves each cell of a tensor by its largest error, to either side. An
    overflow, or a selection by cell, has no allowance."""

    def chance_beyond(limit: float) -> float:
        return sum(math.comb(1000, n) for n in range(1001) if abs(2 * n - 1000) > limit) / 2**1000

    allowed = share * (Allowance(7, 1000).at_chance(1e-9) - 7)
    yield is_so("it is rare", chance_beyond(allowed) < 1e-9 < chance_beyond(0.75 * allowed))
    yield comes_to("the chance", chance_beyond(allowed) / 1e-9, 0.0506)
    ar = TracingArithmetic(BFLOAT16, Tape(np.random.default_rng(0)))
    for size in (2, 64):
        off = (ar.converted(Traced(ar, np.full(size, 4.0))).value - 4) / BFLOAT16.unit_roundoff
        yield is_so("each cell is off", abs(off) == 4)
    yield is_so("to either side", set(off) == {-4, 4})
    yield is_so("no more is", ar.scalar(3).value == 3 and all((-Traced(ar, [3, 3])).value == -3))
    yield is_so("it overflows", _stops(lambda ar: ar.converted(Traced(ar, [1, -65505]))))
    yield is_so("it does not", not _stops(lambda ar: ar.scalar(FLOAT16.largest)))
    yield is_so("it selects", _stops(lambda ar: ar.select(Traced(ar, [1, 1]), ar.one, ar.one)))
