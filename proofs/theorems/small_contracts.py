"""What the contracts allow, beside subjects that keep them (provers/witnesses.py)."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from proofs.outcome import Outcome
from proofs.provers.witnesses import (
    EITHER_WAY,
    SMALL,
    comes_to,
    every,
    is_so,
    numbers,
    pinned,
    rounder,
    signed,
)
from proofs.theorem import Claims, by_enumeration
from steplaw.bound import ranges
from steplaw.bound.allowed import Allowed
from steplaw.bound.contract import ContractBound, contract_bound
from steplaw.bound.enclosure import Range
from steplaw.bound.moves import move_of
from steplaw.bound.step import Inputs, bound, compare
from steplaw.numbers import grid
from steplaw.numbers.arrays import Array, Cells
from steplaw.numbers.codes import CODES, Code
from steplaw.numbers.formats import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, Format, narrowest
from steplaw.numbers.precision import (
    COMPENSATED,
    MASTER,
    NEAREST,
    STOCHASTIC,
    TRUNCATED,
    Precision,
)
from steplaw.rules.sgd import SGD

LR, MOMENTUM, BUFFER = 0.3, 0.9, "momentum_buffer"
OPTIONS = {each.name: each.default or 0 for each in SGD.options} | {"lr": LR, "momentum": MOMENTUM}
_ORDINARY = numbers(SMALL.precision, range(-2, 3))
_NEAREST = rounder(SMALL)


def _allowed_values(known: Range, fmt: Format) -> float:
    """In a cell, as a geometric mean. It falls wherever the oracle's sight is sharper."""
    allowed = Allowed.of(known)
    low = grid.rank_of(grid.rounded(allowed.low, fmt, np.ceil), fmt)
    high = grid.rank_of(grid.rounded(allowed.high, fmt, np.floor), fmt)
    return float(np.exp(np.log(high - low + 1).mean()))


class _Subject(NamedTuple):
    """SGD with momentum, which rounds every operation as narrowly as its contract lets it."""

    fmt: Format
    precision: Precision
    stores: str

    def __str__(self) -> str:
        return f"{self.stores} in {self.fmt.name}, under {self.precision.words}"

    def step(self, kept: Array, g: Array, m: Array, draws: Array) -> tuple[Array, Array, Array]:
        """The number that it keeps for the parameter, the one that it shows, and the buffer."""
        declared, own = self.precision, rounder(self.fmt)
        state = declared.state if isinstance(declared.state, Format) else self.fmt
        least = declared.compute or narrowest(self.fmt, declared.grad or self.fmt, state)
        r = rounder(least)
        widely = rounder(state) if declared.has_wide_state(least) else r
        m = widely(widely(widely(MOMENTUM) * m) + r(g))
        kept = kept - r(r(LR) * r(m))
        if self.stores != NEAREST or declared.compute:
            kept = rounder(FLOAT32 if self.fmt.is_half else FLOAT64)(kept)
        directions: dict[str, grid.Direction] = {
            STOCHASTIC: lambda units: np.floor(units + draws),
            TRUNCATED: np.trunc,
        }
        shown = grid.rounded(kept, self.fmt, directions.get(self.stores, np.rint))
        if self.stores == COMPENSATED:
            kept = shown + own(kept - shown)
        return kept, shown, rounder(state)(m)


def _two_steps(subject: _Subject, judged_by: Precision, *figures: float) -> Claims:
    """The figures are of the second: the closest error, and how many values are allowed."""
    fmt, contract = subject.fmt, contract_bound(subject.fmt, judged_by)
    sizes = numbers(3, (-6, 0)) * 1.03
    p, g, m = every(numbers(3, (-1, 2)) * 1.03, sizes, signed(sizes))
    p, g = rounder(fmt)(p), rounder(subject.precision.grad or fmt)(g)
    m = rounder(narrowest(fmt, BFLOAT16))(m)
    carried, buffer, draws = ranges.exactly(p), ranges.exactly(m), np.arange(p.size) % 7 / 7
    for t in (2, 3):
        inputs = Inputs(carried, [contract.gradient(g)], {BUFFER: buffer}, t)
        bounds = bound(SGD, contract, OPTIONS, inputs)
        kept, shown, m = subject.step(p, g, m, draws)
        for comparison in compare(bounds, shown, {BUFFER: m}):
            yield is_so(f"{subject}: {comparison.quantity} is allowed", ~comparison.wrong)
        carried = contract.after_seeing(bounds.param, shown, bounds.has_non_finite_input)
        is_hidden = subject.stores in (MASTER, COMPENSATED)
        p, known = (kept, carried) if is_hidden else (shown, contract.visible(carried))
        yield is_so(f"{subject}: the restart holds", abs(p - known.value) <= known.error)
        buffer = contract.shown_state(m, m.size)
    closest, of_parameter, of_buffer = figures
    yield pinned(f"{subject}", bounds.param, [kept if contract.rounds_on_store else shown], closest)
    yield comes_to(f"{subject}: the parameter", _allowed_values(bounds.visible, fmt), of_parameter)
    stored_in = judged_by.state_format(fmt, p.size) or fmt
    yield comes_to(
        f"{subject}: the buffer", _allowed_values(bounds.state[BUFFER], stored_in), of_buffer
    )


def _as_declared(precision: Precision) -> Precision:
    return precision


@by_enumeration(
    "oracle",
    control="a subject that computes narrowly is held to float32",
    judged_by=lambda precision: replace(precision, compute=FLOAT32),
)
def updates_are_sound_and_pinned(
    judged_by: Callable[[Precision], Precision] = _as_declared,
) -> Claims:
    """In a format with 5 bits, for two steps of SGD with momentum on 1,024 cells, with large moves
    and with ones that are lost: a subject that keeps its `update` passes, whether it computes in
    that format or in float32. So does each where nothing is declared. The claim states how near it
    comes to the bound, and how many values a cell may have."""
    for compute, update, stores, *figures in (
        (None, None, NEAREST, 0.202, 27.1, 8.37),
        (None, None, STOCHASTIC, 0.202, 27.1, 8.37),
        (None, None, MASTER, 0.202, 27.1, 8.37),
        (None, NEAREST, NEAREST, 0.21, 14.4, 8.35),
        (None, STOCHASTIC, STOCHASTIC, 0.168, 6.8, 8.35),
        (None, MASTER, MASTER, 0.229, 9.68, 8.35),
        (None, COMPENSATED, COMPENSATED, 0.21, 14.8, 8.35),
        (FLOAT32, None, MASTER, 0.997, 4.14, 3.51),
        (FLOAT32, NEAREST, NEAREST, 0.00549, 1.73, 3.51),
        (FLOAT32, STOCHASTIC, STOCHASTIC, 0.00562, 2.92, 3.51),
        (FLOAT32, TRUNCATED, TRUNCATED, 0.00563, 1.75, 3.51),
        (FLOAT32, MASTER, MASTER, 0.00119, 3.71, 3.51),
        (FLOAT32, COMPENSATED, COMPENSATED, 0.0311, 5.39, 3.51),
    ):
        precision = Precision(compute=compute, update=update)
        yield from _two_steps(_Subject(SMALL, precision, stores), judged_by(precision), *figures)


@by_enumeration(
    "oracle",
    control="wide state is taken to mean wide arithmetic",
    judged_by=lambda precision: replace(precision, compute=FLOAT32),
)
def mixed_formats_are_sound_and_pinned(
    judged_by: Callable[[Precision], Precision] = _as_declared,
) -> Claims:
    """The same holds where state in float32 is used in a narrow update, also where the buffer and
    the gradient cancel. It holds too where the state or the gradient has another format than the
    parameter, and for a compensated sum in float32."""
    for fmt, precision, *figures in (
        (SMALL, Precision(state=FLOAT32), 0.113, 79.1, 7.73e05),
        (SMALL, Precision(state=FLOAT32, update=NEAREST), 0.114, 39.1, 7.73e05),
        (SMALL, Precision(state=FLOAT32, update=MASTER), 0.206, 18.4, 7.73e05),
        (SMALL, Precision(state=FLOAT32, compute=FLOAT32), 1, 3.21, 6.91),
        (SMALL, Precision(state=SMALL, compute=FLOAT32), 1, 3.2, 1.04),
        (SMALL, Precision(state=SMALL, compute=FLOAT32, update=STOCHASTIC), 0.214, 2.01, 2.03),
        (SMALL, Precision(state=SMALL), 0.238, 25.6, 6.44),
        (SMALL, Precision(grad=FLOAT32), 0.229, 26.8, 8.36),
        (SMALL, Precision(compute=FLOAT64, update=STOCHASTIC), 0.00582, 2.92, 3.51),
        (FLOAT32, Precision(state=BFLOAT16), 0.325, 9.95e04, 6.2),
        (FLOAT32, Precision(grad=BFLOAT16), 0.324, 9.96e04, 4.04e05),
        (FLOAT32, Precision(update=COMPENSATED), 0.208, 9.36, 7.03),
        (FLOAT32, Precision(), 0.276, 17.5, 7.03),
    ):
        subject = _Subject(fmt, precision, precision.update or NEAREST)
        yield from _two_steps(subject, judged_by(precision), *figures)


@by_enumeration("oracle", control="a gradient may be rounded eight times", roundings=8)
def narrow_inputs_are_sound_and_pinned(roundings: int = 4) -> Claims:
    """In a format with 5 bits, beside state in float32: a gradient that is scaled and rounded to
    nearest up to four times, by any of 16 factors each time, lies within the range that the step
    reads of it. So does a subnormal one that is halved and rounded, and one that is unscaled by a
    rounded reciprocal. One of each comes within a factor of 4. A zero, and a gradient whose scale
    is a power of two, are read exactly."""
    contract = contract_bound(SMALL, Precision(state=FLOAT32))
    lowest = highest = np.ones(_ORDINARY.size)  # as shares of the exact result
    exact = np.outer(_ORDINARY, numbers(SMALL.precision, [0]))
    shares = _NEAREST(exact) / exact
    for _ in range(roundings):
        lowest, highest = lowest * shares.min(), highest * shares.max()
    read = contract.gradient(_ORDINARY).range()
    yield pinned("a gradient", read, [_ORDINARY * lowest, _ORDINARY * highest], 0.911)
    tiny = np.arange(1, 16) * SMALL.smallest_subnormal
    yield pinned("a tiny one", contract.gradient(tiny, 2).range(), [_NEAREST(tiny / 2)], 0.469)
    yield is_so("a zero is exact", contract.gradient(0.0).inherited == 0)
    plain = contract_bound(SMALL, Precision())
    g = signed(_ORDINARY)
    unscaled = [_NEAREST(g * _NEAREST(1 / _NEAREST(2.1))), _NEAREST(g / 2.1)]
    yield pinned("an unscaled one", plain.gradient(g, 2.1).range(), unscaled, 0.387)
    yield is_so("a power of two is exact", plain.gradient(_ORDINARY, 8).inherited == 0)


@by_enumeration("oracle", control="the state is declared to be as narrow", state=BFLOAT16)
def wider_inputs_may_be_narrowed(state: Format = FLOAT16) -> Claims:
    """For a parameter in bfloat16, and all state in [1, 2) in float16: the state may be narrowed
    when it is read, and that comes within a factor of 2 of the bound. In float32, a shown zero may
    be a flushed subnormal. What is shown of quantized state is what was decoded to float32."""
    contract, x = contract_bound(BFLOAT16, Precision(state=state)), numbers(11, [0])
    read = contract.state(ranges.exactly(x))
    yield pinned("narrowed state", read.range(), [rounder(BFLOAT16)(x)], 0.996)
    shown = contract_bound(FLOAT32, Precision()).shown_state(0 * x, 1)
    yield pinned("a flushed one", shown, [FLOAT32.smallest_normal / 2], 0.5)
    shown = contract_bound(BFLOAT16, Precision(state=CODES["torchao-8bit"])).shown_state(x, 4096)
    yield pinned("a decoded one", shown, [x + FLOAT32.unit_roundoff / 2], 0.5)


def _after_a_move(contract: ContractBound, p: Array, move: Array, off: float = 0) -> Range:
    """`off` is the relative error of the parameter."""
    read = contract.parameter(carried := ranges.exactly(p)._replace(error=off * abs(p)))
    return contract.result(carried, read, read + contract.ar.cells(move))


@by_enumeration("oracle", control="nothing is held back", keeps=0)
def compensation_is_sound_and_pinned(keeps: int = 1) -> Claims:
    """In a format with 5 bits, for every parameter in [1/4, 8) and every move with 6 bits from
    1/256 to 2: the new parameter and its rounded compensation add up to a number within the
    oracle's range, and one comes within a factor of 24 of the range's end. So it is for a subnormal
    parameter. A move of zero loses nothing, and from an exact parameter a sum may overflow only
    beyond 0.48 of the range."""
    contract = contract_bound(SMALL, Precision(compute=FLOAT32, update=COMPENSATED))
    for scale, closest in ((1, 0.0591), (SMALL.smallest_normal / 8, 0.125)):
        p, move = every(_NEAREST(scale * _ORDINARY), scale * signed(numbers(6, range(-8, 1))))
        shown = _NEAREST(p + move)
        held = keeps * _NEAREST(p + move - shown)
        yield pinned("a compensated sum", _after_a_move(contract, p, move), [shown + held], closest)
    yield is_so("no move, no loss", _after_a_move(contract, _ORDINARY, 0 * _ORDINARY).error == 0)
    p = signed(numbers(SMALL.precision, range(12, 16)))
    for move, off, least in ((p / 8, 0, 0.484), (0 * p, 0, 0.516), (p / 8, 1 / 4, 0.371)):
        is_marked = _after_a_move(contract, p, move, off).may_overflow
        for side in (-p[is_marked & (p < 0)], p[is_marked & (p > 0)]):
            yield comes_to("the least that may overflow", side.min() / SMALL.largest, least)


@by_enumeration("oracle", control="a move of a whole gap is said to be lost", gaps=1)
def small_moves_must_be_lost(gaps: float = 1 / 8) -> Claims:
    """In a format with 5 bits, under `nearest`, for every parameter in [1/4, 8) and every move with
    4 bits from 1/1024 to 1: the rounded sum is allowed. Where the move is at most an eighth of a
    gap, nothing else is. Under `master`, such a move must be kept. A parameter may be flushed only
    if it is subnormal, and then not under a contract."""
    p, move = every(signed(_ORDINARY), signed(numbers(4, range(-10, 0))))
    known = _after_a_move(contract_bound(SMALL, Precision(update=NEAREST)), p, move)
    yield pinned("p + move", known, [_NEAREST(p + move)], 0.97)
    is_small = abs(move) <= gaps * grid.gap_at(p, SMALL)
    yield is_so("it is lost", ((known.value == p) & (known.error == 0))[is_small])
    yield comes_to("the largest move that is lost", abs(move / p)[known.error == 0].max(), 0.0146)
    known = _after_a_move(contract_bound(SMALL, Precision(update=MASTER)), p, move)
    yield is_so("it is kept", abs(p - known.value) > known.error)
    for fmt, update, may_flush in (
        (SMALL, None, True),
        (SMALL, NEAREST, False),
        (BFLOAT16, NEAREST, True),
        (BFLOAT16, MASTER, True),
    ):
        p = np.array([fmt.smallest_normal / 2, 2 * fmt.smallest_normal])
        known = _after_a_move(contract_bound(fmt, Precision(update=update)), p, 0 * p)
        is_flushed = abs(known.value) <= known.error
        yield is_so(f"{fmt.name} is flushed under {update}", is_flushed == [may_flush, False])


@by_enumeration("oracle", control="a subnormal number is said to stay too", least=0.5)
def sums_at_the_extremes_are_sound_and_pinned(least: float = 1) -> Claims:
    """In bfloat16, under `nearest` and `master`: the least normal number stays exactly as it is if
    it has no move. Under `master`, a sum of two subnormals may be flushed, which comes within a
    factor of 20 of the bound. A sum that cannot round is exact where grains are tracked. A NaN has
    no bound, and a step that replaces a lost parameter carries nothing of it on."""
    p = signed(np.array([least * BFLOAT16.smallest_normal]))
    for update in (NEAREST, MASTER):
        contract = contract_bound(BFLOAT16, Precision(update=update))
        yield is_so(f"it stays under {update}", _after_a_move(contract, p, 0 * p).error == 0)
    yield pinned("a flushed sum", _after_a_move(contract, p / 4, p / 4), [0.0], 0.0622)
    dyadic, x = contract_bound(BFLOAT16, Precision(update=MASTER), True, True), numbers(3, [0])
    yield is_so("an exact sum", _after_a_move(dyadic, x, x).error == 0)
    lost = Range(np.full(4, np.nan), np.full(4, np.nan), np.False_)
    read = contract.parameter(lost)
    yield is_so("a NaN has no bound", contract.result(lost, read, read).error == np.inf)
    yield is_so("it is replaced", contract.result(lost, read, contract.ar.cells(x)).value == x)


@by_enumeration("oracle", control="a move may be truncated", direction=np.trunc)
def moves_are_sound_and_pinned(direction: grid.Direction = np.rint) -> Claims:
    """In a format with 5 bits, for a step that decays p by a share of 0.3 and adds a product: the
    move, rounded at each operation, lies within its error, and is no larger than its size. So it
    is where p is known only within a range, and where the product is tiny. One of each comes within
    a factor of 16, and so does the move of a step that only scales p. Where nothing is added, the
    move has no error, and a NaN's has no bound."""
    ar, r = contract_bound(SMALL, Precision(), False).ar, rounder(SMALL, direction)
    fractions = numbers(SMALL.precision, [0])
    for scale, off, closest in (
        (1, 0, 0.331),
        (1, 1 / 2, 0.212),
        (SMALL.smallest_normal / 8, 0, 0.0739),
    ):
        p, x, y = every(scale * fractions, scale * fractions, signed(fractions))
        read = ar.within(Range(p, off * p, np.False_))
        move = move_of(read, read * (ar.one - ar.scalar(0.3)) + ar.cells(x) * ar.cells(y))
        found = [r(r(x * y) - r(r(0.3) * p * (1 + each))) for each in (off, -off)]
        yield pinned("a move", Range(x * y - 0.3 * p, move.error, np.False_), found, closest)
        yield is_so("its size covers it", np.abs(found) <= move.size)
    yield is_so("no move, no error", move_of(read, read + ar.zero).size == 0)
    yield is_so("a NaN has no bound", move_of(read, read + ar.cells(np.nan)).error == np.inf)
    move = move_of(read := ar.cells(fractions), read * ar.scalar(0.7))
    found = [r(r(0.7 - 1) * fractions)]
    yield pinned("a scaling", Range(-0.3 * fractions, move.error, np.False_), found, 0.333)
    wide = contract_bound(FLOAT64, Precision()).ar
    move = move_of(one := wide.cells(1.0), one + wide.cells(2.0**-53))
    yield pinned("a move that float64 loses", Range(0.0, move.error, np.False_), [2.0**-53], 0.25)


def _admits_just(what: str, known: Range, low: Cells, high: Cells) -> Outcome:
    return is_so(what, (known.value - known.error == low) & (known.value + known.error == high))


@by_enumeration("oracle", control="state may be stored to either side", nearest=EITHER_WAY)
def stores_allow_no_more(nearest: tuple[grid.Direction, ...] = (np.rint, np.rint)) -> Claims:
    """For a parameter with 5 bits under compute=float32, and every number with 8 bits in [1, 2)
    that is no tie: declared state may be only the nearest value, unless the update is stochastic.
    Other state, small state and a written gradient may be either neighbour in their format, and no
    other. What is shown of a wider number stands for all within a gap of it."""
    x = numbers(8, [0])
    known = ranges.exactly(x := x[x * 32 % 2 != 1])

    def ends(fmt: Format, directions: tuple[grid.Direction, ...] = EITHER_WAY) -> list[Array]:
        return [grid.rounded(x, fmt, each) for each in directions]

    def under(**declared: object) -> ContractBound:
        return contract_bound(SMALL, Precision(compute=FLOAT32, **declared))  # type: ignore[arg-type]

    other = replace(SMALL, precision=6)
    yield _admits_just("declared", under(state=SMALL).stored_state(known, 1), *ends(SMALL, nearest))
    for what, found, fmt in (
        ("stochastic", under(state=other, update=STOCHASTIC).stored_state(known, 1), other),
        ("undeclared", under().stored_state(known, 1), SMALL),
        ("wide", under(state=FLOAT32).stored_state(known, 1), FLOAT32),
        ("beside a code", under(state=CODES["bitsandbytes-8bit"]).stored_state(known, 1), FLOAT32),
        ("small", under(state=other).stored_small_state(known), other),
        ("small and undeclared", under().stored_small_state(known), SMALL),
    ):
        yield _admits_just(f"state that is {what}", found, *ends(fmt))
    for contract, fmt in ((under(), SMALL), (under(grad=other), other)):
        written = contract.stored_gradient(contract.ar.cells(x + 2**-9))
        yield _admits_just(
            "a gradient", written, ends(fmt)[0], ends(fmt)[0] + 2 * fmt.unit_roundoff
        )
    yield _admits_just("a shown one", under().behind(x), x - 1 / 16, x + 1 / 16)
    for state, grids in ((other, {BUFFER: other}), (FLOAT32, {}), (None, {})):
        yield is_so(
            "only narrow state has a grid", under(state=state).state_grids([BUFFER], 1) == grids
        )


@by_enumeration("oracle", control="what is shown is said to restart an exact sum", exact=0.25)
def restarts_forget_no_more(exact: float = 0) -> Claims:
    """In a format with 5 bits, under `master`: the range from which the oracle goes on is just what
    the old one has in common with the gaps beside the shown value. An exact number is kept. After
    an inf, any finite number may come back, unless the input was not finite. With nothing
    declared, the oracle goes on from what is shown alone."""
    contract = contract_bound(SMALL, Precision(update=MASTER))
    value, error = every(1.5 + np.arange(-2, 3) / 64, (1 / 64, 1 / 16, 1))
    seen, no = np.full(value.size, 1.5), np.zeros(value.size, bool)
    after = contract.after_seeing(Range(value, error, no), seen, no)
    low, high = np.maximum(value - error, 1.5 - 1 / 16), np.minimum(value + error, 1.5 + 1 / 16)
    yield _admits_just("what both allow", after, low, high)
    kept = contract.after_seeing(Range(value, exact + 0 * error, no), seen + 1, no)
    yield _admits_just("an exact number", kept, value, value)
    plain = contract_bound(SMALL, Precision())
    after = plain.after_seeing(Range(value, error, no), seen, no)
    yield is_so("what is shown", (after.value == seen) & (after.error == plain.behind(seen).error))
    old, is_lost = np.array([2, np.inf, np.inf]), np.array([False, False, True])
    after = contract.after_seeing(Range(old, np.ones(3), is_lost), np.full(3, np.inf), is_lost)
    yield is_so("after an inf", (after.value == [2, 0, np.inf]) & (after.error == np.inf))


@by_enumeration("oracle", control="it is held to the format's own bound", coarser=None)
def coarser_bounds_are_sound_and_pinned(coarser: Format | None = FLOAT16) -> Claims:
    """In float32, where the bound is that of float16, for all numbers in [1, 2) with 7 bits: a
    product with 11 bits lies within it, and comes within a factor of 4. What is shown has that
    bound too, unless a contract is declared. A contract for a GPU has the wider bound."""
    x, y = every(*[numbers(7, [0])] * 2)
    plain, declared = (
        contract_bound(FLOAT32, each, coarser=coarser) for each in (Precision(), Precision(FLOAT32))
    )
    product = plain.ar.cells(x) * plain.ar.cells(y)
    yield pinned("x * y", product.range(), [rounder(FLOAT16)(x * y)], 0.332)
    for contract, fmt in ((plain, FLOAT16), (declared, FLOAT32)):
        yield pinned("shown", contract.shown_state(x, 1), [x + fmt.unit_roundoff / 2], 0.5)
    on_cpu, on_gpu = (contract_bound(FLOAT32, Precision(on_gpu=each)).ar for each in (False, True))
    of_cpu, of_gpu = ((ar.one / ar.scalar(3)).range().error for ar in (on_cpu, on_gpu))
    yield is_so("a GPU has more", of_gpu > of_cpu)


def _decoded(code: Code, cells: Array, is_unsigned: bool) -> Array:
    """In float32, by the distance to each entry."""
    r, table = rounder(FLOAT32), np.array(code.unsigned if is_unsigned else code.signed)
    blocks = cells.reshape(-1, code.block)
    scales = r(np.maximum(abs(blocks).max(1, keepdims=True), code.least_scale))
    scaled = np.nan_to_num(r(blocks * r(1 / scales)))
    entries = r(table)[abs(scaled[..., None] - table).argmin(-1)]
    if code.may_keep_sign and not is_unsigned:
        entries = np.where((entries == 0) & (blocks < 0), table[table < 0].max(), entries)
    return np.ravel(r(entries * scales))


def _coded(name: str, known: Range, is_unsigned: bool = False, **changes: Any) -> Range:
    """One block."""
    code = replace(CODES[name], block=known.value.size, fewest_cells=1, **changes)
    contract = contract_bound(FLOAT32, Precision(state=code))
    return contract.stored_state(known, known.value.size, is_unsigned)


@by_enumeration("oracle", control="a zero is said to stay under a least scale", least_scale=1e-12)
def quantized_zeros_are_sound_and_pinned(least_scale: float = 0) -> Claims:
    """A zero decodes to exactly zero if the table has one, or if its block has no scale. A block
    that is subnormal may be flushed, which comes within a factor of 2 of the bound. So may one
    whose ranges all hold zero. Where one end of a range decodes to zero and the other does not,
    the range allows an underflow at both."""
    tiny, no = FLOAT32.smallest_normal, np.zeros(2, bool)
    known = _coded("bitsandbytes-8bit", ranges.exactly([0, 3]))
    yield is_so("a zero stays", known.value[0] == known.error[0] == 0)
    known = _coded("torchao-4bit", ranges.exactly([0, 0]), True, least_scale=least_scale)
    yield is_so("so does a block of them", known.error == 0)
    known = _coded("bitsandbytes-8bit", ranges.exactly([tiny / 2] * 2))
    yield pinned("a flushed block", known, [0.0], 0.5)
    known = _coded("torchao-fp8", Range(np.array([1.0, -1]), np.full(2, 2.0), no), least_scale=0)
    yield pinned("ranges that hold zero", known, [0.0, np.array([3, -3]), np.array([-1, 1])], 1)
    known = _coded("bitsandbytes-8bit", Range(np.full(2, tiny), np.array([tiny, 0]), no), True)
    yield comes_to("the lower end", (known.value - known.error)[0] / tiny, -1)


@by_enumeration("oracle", control="a cell may be off by twice its error", slack=2)
def quantized_state_is_sound_and_pinned(slack: int = 1) -> Claims:
    """For each code, with either table, on blocks of 8 cells that span nine powers of ten, and a
    block of zeros: what is decoded lies in the oracle's range, wherever in their ranges the cells
    and the largest of them lie. Where the cells are exact, the range is within 1e-6 of what is
    decoded, or else holds a zero. An inf spoils its own block, and no other."""
    sizes = np.append(np.geomspace(1e-9, 3, 56).reshape(8, 7).T, np.zeros(8))
    is_largest = np.arange(64) % 8 == 7
    for shipped, is_unsigned, closest, width in (
        (CODES["bitsandbytes-8bit"], False, 0.251, 0.589),
        (CODES["bitsandbytes-8bit"], True, 0.197, 0.589),
        (CODES["torchao-8bit"], False, 0.251, 0.589),
        (CODES["torchao-4bit"], True, 0.12, 0.681),
        (CODES["torchao-fp8"], False, 0.141, 0.575),
    ):
        code = replace(shipped, block=8, fewest_cells=8)
        contract = contract_bound(FLOAT32, Precision(state=code))
        x = sizes if is_unsigned else sizes * np.resize([1, -1, -1], 64)
        found = [
            _decoded(code, x * (1 + slack * np.where(is_largest, top, rest) / 4), is_unsigned)
            for top, rest in zip(*every((-1, 1), (-1, 0, 1)), strict=True)
        ]
        known = contract.stored_state(Range(x, abs(x) / 4, x != x), 64, is_unsigned)
        yield pinned(f"{code.name}, within ranges", known, found, 1)
        reached = np.ptp(found, axis=0).sum() / (2 * known.error.sum())
        yield comes_to(f"{code.name}: the share of the ranges that is reached", reached, width)
        known = contract.stored_state(ranges.exactly(x), 64, is_unsigned)
        decoded = _decoded(code, x, is_unsigned)
        is_sharp = known.error <= 1e-6 * abs(decoded)
        yield pinned(code.name, known, [decoded], closest, is_sharp)
        yield is_so(
            "it is sharp",
            is_sharp | (code.may_keep_sign & (x < 0) & (known.error >= abs(known.value))),
        )
    for value, is_marked in ((np.inf, False), (1, True)):
        first = np.arange(64) == 0
        known = contract.stored_state(
            Range(np.where(first, value, x), 0 * x, first & is_marked), 64
        )
        is_spoiled = np.arange(64) < 8
        yield is_so(
            "its block",
            ((known.error == np.inf) == is_spoiled) & (known.may_overflow == is_spoiled),
        )
