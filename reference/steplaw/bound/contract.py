"""What a contract lets a subject compute in and store, for parameters of one format.

A parameter is carried as the range of the number that was there to be stored. What a
subject may show of it, and what the next step may read, is `visible`.

NumPy's warnings about inf and NaN are the caller's to silence.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

import numpy as np

from steplaw.bound import ranges
from steplaw.bound.enclosure import Enclosure, EnclosureArithmetic, Range
from steplaw.bound.gpu_enclosure import gpu_bound_for
from steplaw.bound.half_enclosure import bound_for
from steplaw.bound.moves import move_of
from steplaw.bound.quantized import quantized
from steplaw.numbers import grid
from steplaw.numbers.arrays import Array, Cells
from steplaw.numbers.formats import FLOAT16, FLOAT32, FLOAT64, Format, narrowest
from steplaw.numbers.precision import (
    COMPENSATED,
    MASTER,
    NEAREST,
    STOCHASTIC,
    TRUNCATED,
    Precision,
)

ROUNDINGS_BEFORE_STATE = 4  # of a gradient on its way there: unscaling, decay, a square, a weight
ROUNDINGS_OF_COMPENSATION = 4  # two in each compensated sum, and decay may have a sum of its own


class ContractBound:
    def __init__(
        self, fmt: Format, precision: Precision, flushes: bool, dyadic: bool, coarser: Format | None
    ) -> None:
        """`coarser` widens the bound to that format's, to explain a subject's errors."""
        self.fmt, self.precision, self.update = fmt, precision, precision.update_for(fmt)
        state = precision.state if isinstance(precision.state, Format) else None
        least = narrowest(*filter(None, (fmt, precision.grad, state)))
        # Subnormals are ordinary numbers in float16, and small moves live there.
        flushes &= not (precision and least.exponent_bits == FLOAT16.exponent_bits)
        arithmetic = precision.arithmetic or least
        # Wide state is updated widely, while all else may still be computed narrowly.
        self._narrow: EnclosureArithmetic | None = None
        if state and not precision.compute and precision.has_wide_state(least):
            arithmetic, self._narrow = state, EnclosureArithmetic(least, flushes=flushes)
        self.ar = (gpu_bound_for if precision.on_gpu else bound_for)(arithmetic, flushes, dyadic)
        if coarser:
            coarse = replace(arithmetic, precision=coarser.precision)
            self.ar = EnclosureArithmetic(
                coarse, flushes=flushes, tracks_grain=dyadic, for_format=bound_for
            )
        self._own = self.ar if coarser and not precision else bound_for(fmt, flushes, dyadic)
        of_result = least if self._narrow else arithmetic
        self._sum = self._sum_of_move(of_result)
        # Else the arithmetic is in the format itself, and its bound already covers the store.
        self.rounds_on_store = (self._sum.fmt if self._sum else of_result).precision > fmt.precision

    def _sum_of_move(self, arithmetic: Format) -> EnclosureArithmetic | None:
        """In which a move is added to the parameter, if that may be wider than the move itself."""
        if self.update == MASTER:
            return bound_for(FLOAT32)
        if self.update in (STOCHASTIC, COMPENSATED, TRUNCATED):
            is_float32 = self.fmt.is_half and arithmetic is not FLOAT64
            return bound_for(FLOAT32 if is_float32 else FLOAT64)
        return None if arithmetic.holds(self.fmt) else self._own

    # What a step reads

    def parameter(self, carried: Range) -> Enclosure:
        return self._input(self._narrowed(self.visible(carried)), self.fmt)

    def gradient(self, values: Cells, scale: float | None = None) -> Enclosure:
        values, error = np.asarray(values, np.float64)[()], np.float64(0)
        if scale is not None:
            values = values / scale
            if np.frexp(scale)[0] != 0.5:  # it may multiply by a rounded reciprocal
                error = self.ar.growth(3) * abs(values)
        known = self._narrowed(Range(values, error, np.False_))
        return self._input(known, self.precision.grad or self.fmt)

    def state(self, known: Range) -> Enclosure:
        declared = self.precision.state
        return self._input(known, declared if isinstance(declared, Format) else self.ar.fmt)

    def _input(self, known: Range, fmt: Format) -> Enclosure:
        return self.ar.within(known) if self.ar.fmt.holds(fmt) else self.ar.inexact(*known)

    def _narrowed(self, known: Range) -> Range:
        if self._narrow is None:
            return known
        size, ar = abs(known.value) + known.error, self._narrow
        error = ar.growth(ROUNDINGS_BEFORE_STATE) * size + ar.underflow * (size != 0)
        return known._replace(error=known.error + error)

    # The parameter

    def result(self, carried: Range, p: Enclosure, new: Enclosure) -> Range:
        """`p` is what the step has read of `carried`, and `new` what it has made of that."""
        if self._narrow:
            new = _finished_in(self._narrow, p, new)
        if self._sum:
            return self._summed(carried, p, new, self._sum)
        if self.rounds_on_store:
            return new.range()
        if self.update != NEAREST:
            return new.stored()
        # However often it rounds to nearest, it loses a move below half of the smallest gap.
        size = abs(carried.value)
        is_lost = 2 * move_of(p, new).size < self.fmt.unit_roundoff * size
        is_lost &= (size >= self.fmt.smallest_normal) & ~(whole := new.range()).may_overflow
        return ranges.select(is_lost, carried, whole)

    def _summed(
        self, carried: Range, p: Enclosure, new: Enclosure, ar: EnclosureArithmetic
    ) -> Range:
        move, whole, fmt = move_of(p, new), new.range(), self.fmt
        hidden = np.where(np.isfinite(p.value), carried.value - p.value, 0.0)
        value = np.where(hidden == 0, new.value, new.value + hidden)
        roundings = new.terms + 1  # that p can meet: in each sum, one product, and the store
        of_sum = ar.growth(roundings) * new.magnitude + roundings * ar.underflow * new.reach
        is_still = (move.size == 0) & (abs(value) >= ar.fmt.smallest_normal)
        error = carried.error + np.where(is_still | (whole.error == 0), 0.0, move.error + of_sum)
        may_overflow = whole.may_overflow
        if self.update == COMPENSATED:  # what is held back is itself a narrow number
            held = fmt.unit_roundoff * (p.magnitude + abs(value) + error)
            if new.ar.fmt.precision <= fmt.precision:  # and the move may be added to it narrowly
                held = held + move.size
            lost = self._own.growth(ROUNDINGS_OF_COMPENSATION) * held
            lost += ROUNDINGS_OF_COMPENSATION * self._own.underflow
            error = np.where((error == 0) & (grid.rounded(value, fmt) == value), 0.0, error + lost)
            may_overflow = may_overflow | (p.magnitude + abs(value) + error > fmt.largest)
        return Range(value, np.fmin(error, np.inf), may_overflow)

    def visible(self, carried: Range) -> Range:
        if not self.rounds_on_store:
            return carried
        if self.update == TRUNCATED:
            return ranges.rounded(carried, self.fmt, np.trunc, np.trunc)
        if self.update == NEAREST:
            return ranges.nearest(carried, self.fmt)
        return ranges.neighbours(carried, self.fmt)

    def behind(self, seen: Array) -> Range:
        """A wider number, of which the subject shows this."""
        if not self.rounds_on_store:
            return self._own.shown(seen)
        return Range(seen, grid.gap_at(seen, self.fmt), np.False_)

    def after_seeing(self, carried: Range, seen: Array, has_non_finite_input: Array) -> Range:
        """Going on from what the subject shows keeps errors from piling up along a run."""
        if self.update in (NEAREST, STOCHASTIC, TRUNCATED):
            return ranges.exactly(seen)
        shown = self.behind(seen)
        if self.rounds_on_store:
            low = np.fmax(carried.value - carried.error, seen - shown.error)
            shown = ranges.between(low, np.fmin(carried.value + carried.error, seen + shown.error))
        if not (is_finite := np.isfinite(seen)).all():
            # An overflow binds nothing: a wider number that the subject keeps may come back.
            value = np.where(has_non_finite_input | np.isfinite(carried.value), carried.value, 0.0)
            shown = ranges.select(is_finite, shown, carried._replace(value=value, error=np.inf))
        return ranges.select(carried.error == 0, carried, shown)

    def rounded_either_way(self, known: Range, fmt: Format) -> Range:
        return ranges.neighbours(known, fmt) if fmt.precision < self.ar.fmt.precision else known

    def stored_gradient(self, new: Enclosure) -> Range:
        return self.rounded_either_way(new.stored(), self.precision.grad or self.fmt)

    # The state. `cells` is the size of its parameter.

    def stored_state(self, known: Range, cells: int, is_unsigned: bool = False) -> Range:
        code, declared = self.precision.code, self.precision.state_format(self.fmt, cells)
        if code and code.takes(cells):
            return quantized(known, code, is_unsigned)
        is_narrow = declared is not None and declared.precision < self.ar.fmt.precision
        if declared and is_narrow and self.precision.update != STOCHASTIC:
            return ranges.nearest(known, declared)
        return self.rounded_either_way(known, declared or self.fmt)

    def stored_small_state(self, known: Range) -> Range:
        """State that is smaller than its parameter costs little, and is often kept wider."""
        return self.rounded_either_way(known, self.precision.state_format(self.fmt, 0) or self.fmt)

    def shown_state(self, seen: Array, cells: int) -> Range:
        declared = self.precision.state_format(self.fmt, cells)
        if declared and declared.is_half:
            return ranges.exactly(seen)
        return (bound_for(declared) if declared else self._own).shown(seen)

    def state_grids(self, names: Iterable[str], cells: int) -> dict[str, Format]:
        """State that is declared to be in a half format can hold only that format's values."""
        declared = self.precision.state_format(self.fmt, cells)
        return dict.fromkeys(names, declared) if declared and declared.is_half else {}


def _finished_in(narrow: EnclosureArithmetic, p: Enclosure, new: Enclosure) -> Enclosure:
    """What cancels within the wide state has done so before any narrow rounding can meet it."""
    _, error, may_overflow = new.range()
    magnitude = np.fmin(new.magnitude, p.magnitude + abs(new.value - p.value) + error)
    depth = new.depth + ROUNDINGS_BEFORE_STATE
    known = {"magnitude": magnitude, "inherited": error, "may_overflow": may_overflow}
    return replace(new, ar=narrow, depth=depth, **known)


@cache
def contract_bound(
    fmt: Format,
    precision: Precision,
    flushes: bool = True,
    dyadic: bool = False,
    coarser: Format | None = None,
) -> ContractBound:
    return ContractBound(fmt, precision, flushes, dyadic, coarser)
