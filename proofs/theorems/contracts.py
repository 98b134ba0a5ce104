"""The precision contracts: what a store does, and that the oracle allows it (spec/precision.md).

Nothing here overflows, and arithmetic in float64 is taken over the reals.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np

from proofs.provers.grids import Claim, Inputs, for_all
from proofs.theorem import Claims, by_z3
from steplaw.bound import contract as contract_module
from steplaw.bound.allowed import Allowed, resolution_of
from steplaw.bound.contract import ContractBound, contract_bound
from steplaw.bound.enclosure import Enclosure, EnclosureArithmetic, Range
from steplaw.bound.moves import Move
from steplaw.interface.slots import Slot
from steplaw.judging import randomness
from steplaw.judging.roundings import Rounding
from steplaw.numbers import grid
from steplaw.numbers.arrays import dtype_of
from steplaw.numbers.codes import CODES
from steplaw.numbers.formats import BFLOAT16, FLOAT16, FLOAT32, FORMATS, Format
from steplaw.numbers.precision import COMPENSATED, MASTER, NEAREST, STOCHASTIC, TRUNCATED, Precision
from steplaw.optim.stores import COMPENSATION, Store
from steplaw.rules.sgd import SGD

HALVES = (BFLOAT16, FLOAT16)
UPDATES = (NEAREST, STOCHASTIC, MASTER, COMPENSATED)
WITH_TIES = (grid.nearest_with_ties_down, grid.nearest_with_ties_up)
TO_NEAREST: tuple[grid.Direction, ...] = (np.rint, *WITH_TIES)


def _contract(fmt: Format, update: str | None, compute: Format | None = FLOAT32) -> ContractBound:
    return contract_bound(fmt, Precision(compute=compute, update=update))


def _range(x: Inputs, name: str = "value") -> Range:
    return Range(x.real(name), x.size(f"error of {name}"), np.False_)


def _at_most(number: Any, size: Any) -> Any:
    return (-size <= number) & (number <= size)


def _inside(number: Any, known: Range, slack: float = 1) -> Any:
    return _at_most(number - known.value, slack * known.error)


def _either_neighbour(x: Inputs, number: Any, fmt: Format) -> Any:
    draw = x.size("draw times gap") / grid.gap_at(number, fmt)
    return grid.rounded(number, fmt, lambda units: np.floor(units + np.where(draw < 1, draw, 0)))


def _one_rounding(fmt: Format, number: Any) -> Any:
    """How far rounding to nearest may move it."""
    return fmt.unit_roundoff * np.maximum(abs(number), fmt.smallest_normal)


class _Reference:
    """One cell in the store of `steplaw.optim`, which computes in float32."""

    def __init__(self, fmt: Format, update: str, shown: Any, **state: Any) -> None:
        self._slot = Slot([], shown[...].astype(dtype_of(fmt)), state)
        self._store = Store(SGD, Precision(compute=FLOAT32, update=update), self._slot)

    @property
    def shown(self) -> Any:
        return self._slot.array.astype(np.float64)

    def hidden(self, name: str) -> Any:
        return self._slot.state[name].astype(np.float64)

    def read(self) -> Any:
        return self._store.widened().array.astype(np.float64)

    def write(self, wide: Any, noise: Any = None) -> None:
        generator: Any = SimpleNamespace(random=lambda shape: noise)
        self._store.store(Slot([], wide), generator)


def _stored(fmt: Format, update: str, wide: Any, noise: Any = None) -> _Reference:
    reference = _Reference(fmt, update, 0 * wide)
    reference.write(wide, noise)
    return reference


@by_z3("oracle", control="it is said to keep unequal numbers apart", order=operator.lt)
def rounding_is_monotone(order: Callable[[Any, Any], Any] = operator.le) -> Claims:
    """In every format, x <= y gives round(x) <= round(y): down, up, and to nearest
    with each of three rules for ties. For all reals, on a grid that has no largest number."""

    def claim(fmt: Format, direction: grid.Direction, x: Inputs) -> Claim:
        first, second = x.real("x"), x.real("y")
        results = (grid.rounded(each, fmt, direction) for each in (first, second))
        return Claim(order(*results), [order(first, second)])

    directions: list[grid.Direction] = [np.floor, np.ceil, *TO_NEAREST]
    for fmt, direction in product(FORMATS.values(), directions):
        yield for_all(partial(claim, fmt, direction))


@by_z3("oracle", control="truncating is said to be as close", nearest=[np.trunc])
def rounding_meets_the_standard_model(nearest: Sequence[grid.Direction] = TO_NEAREST) -> Claims:
    """In every format, on a grid that has no largest number: rounding to nearest moves x by at
    most u * max(|x|, the least normal number). The two neighbours of x enclose it, and lie at most
    twice that apart. Rounding the result again, to that format or a wider one, changes nothing."""

    def to_nearest(fmt: Format, direction: grid.Direction, x: Inputs) -> Claim:
        number = x.real("x")
        near = grid.rounded(number, fmt, direction)
        return Claim(abs(near - number) <= _one_rounding(fmt, number))

    def widened(fmt: Format, wide: Format, x: Inputs) -> Claim:
        near = grid.rounded(x.real("x"), fmt)
        return Claim(grid.rounded(near, wide) == near)

    def neighbours(fmt: Format, x: Inputs) -> Claim:
        number = x.real("x")
        low, high = (grid.rounded(number, fmt, each) for each in (np.floor, np.ceil))
        is_close = high - low <= 2 * _one_rounding(fmt, number)
        return Claim((low <= number) & (number <= high) & is_close)

    for fmt in FORMATS.values():
        yield from (for_all(partial(to_nearest, fmt, each)) for each in nearest)
        yield for_all(partial(neighbours, fmt))
        for wide in FORMATS.values():
            if wide.holds(fmt):
                yield for_all(partial(widened, fmt, wide))


@by_z3("oracle", control="a random store is judged as `nearest`", judged_as={STOCHASTIC: NEAREST})
def legal_stores_are_allowed(judged_as: Mapping[str, str] | None = None) -> Claims:
    """In both half formats, under compute=float32 and each `update`: if a number lies in its
    range, the oracle allows both its neighbours. Under `nearest` it allows the nearer one, and at
    a tie either."""

    def claim(fmt: Format, update: str, tie: grid.Direction | None, x: Inputs) -> Claim:
        known, due = _range(x), x.real("due")
        visible = _contract(fmt, (judged_as or {}).get(update, update)).visible(known)
        stored = grid.rounded(due, fmt, tie) if tie else _either_neighbour(x, due, fmt)
        return Claim(~Allowed.of(visible).refuses(stored), [_inside(due, known)])

    for fmt, update in product(HALVES, UPDATES):
        for tie in WITH_TIES if update == NEAREST else (None,):
            yield for_all(partial(claim, fmt, update, tie))


@by_z3("oracle", control="the noise only reaches 1/2", is_long=True, widest_noise=0.5)
def stochastic_rounding_is_unbiased(widest_noise: float = 1) -> Claims:
    """In both half formats, let a number lie a share q of the way from its lower neighbour
    to the upper. The reference stores the upper one if its draw from [0, 1) is at least 1 - q, and
    else the lower. So under a uniform draw, the mean of what is stored is that number."""

    def claim(fmt: Format, x: Inputs) -> Claim:
        wide, scaled_draw = x.real("x"), x.size("draw times gap")
        low, gap = grid.rounded(wide, fmt, np.floor), grid.gap_at(wide, fmt)
        draw = scaled_draw / gap
        shown = _stored(fmt, STOCHASTIC, wide, widest_noise * scaled_draw / gap).shown
        goes_up = (wide - low) / gap >= 1 - draw
        return Claim(shown == np.where(goes_up, low + gap, low), [draw < 1])

    return (for_all(partial(claim, fmt)) for fmt in HALVES)


@by_z3("oracle", control="the number may be off by twice its error", slack=2)
def unbiased_chances_are_allowed(slack: float = 1) -> Claims:
    """In both half formats, wherever the statistical tests count a rounding: for every number in
    its range, the chance of going away from zero that makes the rounding unbiased lies between the
    least and the greatest chance that they allow. They also see rightly which way it went."""

    def claim(fmt: Format, x: Inputs) -> Claim:
        known, due, before = _range(x), x.real("due"), x.real("before")
        toward, gap = grid.rounded(abs(known.value), fmt, np.floor), grid.gap_at(known.value, fmt)
        after = x.real("after")
        rounding = Rounding(0, 0, _contract(fmt, STOCHASTIC), before, after, known, before)
        went_away, least, most, counts, *_ = randomness._of_one(rounding)
        chance = (abs(due) - toward) / gap
        is_seen = abs(after) == np.where(went_away, toward + gap, toward)
        goal = (least >= 0) & (least <= chance) & (chance <= most) & (most <= 1) & is_seen
        is_neighbour = (abs(after) == toward) | (abs(after) == toward + gap)
        return Claim(goal, [counts, is_neighbour, _inside(due, known, slack)])

    return (for_all(partial(claim, fmt)) for fmt in HALVES)


@by_z3("oracle", control="the compensation is said to lose nothing", is_long=True, roundings=0)
def hidden_numbers_keep_small_moves(roundings: int = 1) -> Claims:
    """In both half formats, the reference shows the value nearest to a float32 result. Under
    `master` the next step reads that result itself. Under `compensated`, the parameter and its
    compensation add up to it within one rounding of what the first rounding lost."""

    def master(fmt: Format, x: Inputs) -> Claim:
        wide = grid.rounded(x.real("x"), FLOAT32)
        reference = _stored(fmt, MASTER, wide)
        return Claim((reference.shown == grid.rounded(wide, fmt)) & (reference.read() == wide))

    def compensated(fmt: Format, x: Inputs) -> Claim:
        wide = x.real("x")
        reference = _stored(fmt, COMPENSATED, wide)
        lost = wide - reference.shown
        is_kept = abs(reference.hidden(COMPENSATION) - lost) <= roundings * _one_rounding(fmt, lost)
        return Claim((reference.shown == grid.rounded(wide, fmt)) & is_kept)

    for fmt, claim in product(HALVES, (compensated, master)):
        yield for_all(partial(claim, fmt))


class _Rounder:
    """Rounds in the standard model: each call moves a number by an unknown that is small enough."""

    def __init__(self, x: Inputs) -> None:
        self._x = x
        self.given: list[Any] = []

    def __call__(self, fmt: Format, number: Any) -> Any:
        moved = fmt.unit_roundoff * self._x.real(f"rounding {len(self.given)}")
        limit = fmt.unit_roundoff * (abs(number) + fmt.smallest_normal)
        self.given.append(_at_most(moved, limit))
        return number + moved


def _carried_on(
    x: Inputs, contract: ContractBound, p: Enclosure, carried: Range, move: Range
) -> Range:
    """The oracle's range after a step. Of `move_of` it assumes what `moves-are-bounded` says."""
    bounded = Move(move.error, abs(move.value) + move.error + x.size("spare size"))
    with mock.patch.object(contract_module, "move_of", lambda *_: bounded):
        return contract.result(carried, p, p + p.ar.within(move))


@by_z3("oracle", control="the sum may be rounded in bfloat16", summed_in=BFLOAT16)
def drift_of_a_master_copy_is_bounded(summed_in: Format = FLOAT32) -> Claims:
    """One step of an induction, in both half formats, for a new parameter p + m. If the master
    copy and the move lie in their ranges, and the copy is no larger than the magnitude of p, then
    their sum, rounded to float32, lies in the oracle's next range. Apart from underflow, that range
    is wider by at most the move's error and four float32 roundings of both sizes."""

    def claim(fmt: Format, x: Inputs) -> Claim:
        contract, rounded = _contract(fmt, MASTER), _Rounder(x)
        carried, move = _range(x), _range(x, "move")
        master, m = carried.value + x.real("master's error"), move.value + x.real("move's error")
        p = contract.ar.within(_range(x, "p"))
        after = _carried_on(x, contract, p, carried, move)
        new = np.where(m == 0, master, rounded(summed_in, master + m))
        sizes = p.magnitude + abs(move.value) + move.error
        growth = move.error + 4 * FLOAT32.unit_roundoff * sizes + 8 * FLOAT32.smallest_normal
        goal = _inside(new, after) & (after.error <= carried.error + growth)
        given = [_inside(master, carried), abs(master) <= p.magnitude, _inside(m, move)]
        return Claim(goal, [*given, *rounded.given])

    return (for_all(partial(claim, fmt)) for fmt in HALVES)


def _in_float32(rounded: _Rounder, fmt: Format, p: Any, held: Any, move: Any) -> Any:
    wide = rounded(FLOAT32, rounded(FLOAT32, p + held) + move)
    shown = rounded(fmt, wide)
    return shown + rounded(fmt, wide - shown)


def _as_kahan(rounded: _Rounder, fmt: Format, p: Any, held: Any, move: Any) -> Any:
    due = rounded(fmt, held + move)
    shown = rounded(fmt, p + due)
    return shown + rounded(fmt, due - rounded(fmt, shown - p))


@by_z3("oracle", control="one rounding of what is held back is said to do", is_long=True, times=1)
def drift_of_a_compensated_sum_is_bounded(times: int = 4) -> Claims:
    """One step of an induction, in both half formats, for a new parameter p + m whose move is not
    known exactly. Let the compensation be at most 1.5 roundings of p. In the standard model, adding
    the move in float32, or by Kahan's sum in the half format, loses at most three float32 roundings
    and four roundings of what is held back. The oracle's range widens by that and the move's error,
    or more: under compute=float32 for the first way, and without it for the second."""

    def loss(fmt: Format, is_wide: bool, p: Any, move: Any, new: Any) -> Any:
        """For numbers of these sizes."""
        held = fmt.unit_roundoff * (p + new) + (0 if is_wide else move)
        of_held = times * (fmt.unit_roundoff * held + fmt.smallest_subnormal)
        return 3 * FLOAT32.unit_roundoff * (p + move) + of_held

    def loses_no_more(fmt: Format, is_wide: bool, x: Inputs) -> Claim:
        p, m, rounded = x.real("p"), x.real("move"), _Rounder(x)
        held = fmt.unit_roundoff * x.real("compensation / u")
        due, new = p + held + m, (_in_float32 if is_wide else _as_kahan)(rounded, fmt, p, held, m)
        goal = _at_most(new - due, loss(fmt, is_wide, abs(p), abs(m), abs(due)))
        return Claim(goal, [_at_most(held, 1.5 * _one_rounding(fmt, p)), *rounded.given])

    def is_allowed_for(fmt: Format, is_wide: bool, x: Inputs) -> Claim:
        contract = _contract(fmt, COMPENSATED, FLOAT32 if is_wide else None)
        carried, move = _range(x), _range(x, "move")
        p = EnclosureArithmetic(contract.ar.fmt).within(_range(x, "p"))
        after = _carried_on(x, contract, p, carried, move)
        due = Range(carried.value + move.value, carried.error + move.error, np.False_)
        lost = loss(fmt, is_wide, p.magnitude, *(abs(r.value) + r.error for r in (move, due)))
        goal = (after.value == due.value) & (after.error >= due.error + lost)
        return Claim(goal, [move.error > 0])

    for claim, fmt, is_wide in product((loses_no_more, is_allowed_for), HALVES, (False, True)):
        yield for_all(partial(claim, fmt, is_wide))


@by_z3("oracle", control="it may be shown four gaps off", gaps=4)
def hidden_numbers_survive_a_restart(gaps: int = 1) -> Claims:
    """In both half formats, under `master` and `compensated`: if a hidden number lies in its range,
    and within a gap of the value that is shown, then it lies in the range from which the oracle
    goes on."""

    def claim(fmt: Format, update: str, x: Inputs) -> Claim:
        carried, seen = _range(x), x.real("shown")
        hidden = seen + x.real("hidden part")
        after = _contract(fmt, update).after_seeing(carried, seen, np.array(False))
        is_near = abs(hidden - seen) <= gaps * grid.gap_at(seen, fmt)
        return Claim(_inside(hidden, after), [_inside(hidden, carried), is_near])

    return (for_all(partial(claim, *each)) for each in product(HALVES, (MASTER, COMPENSATED)))


def _ways_to_store() -> Iterator[dict[str, Any]]:
    """What the resolution and `visible` read, of every contract that the oracle can hold."""
    formats, found = [None, *FORMATS.values()], []
    states, updates = [*formats, *CODES.values()], (None, *UPDATES, TRUNCATED)
    for fmt, compute, grad, state, update in product(
        FORMATS.values(), formats, formats, states, updates
    ):
        contract = ContractBound(fmt, Precision(compute, grad, state, update), True, False, None)
        way = {"fmt": fmt, "rounds_on_store": contract.rounds_on_store}
        if contract.rounds_on_store:
            way["update"] = contract.update
        if way not in found:
            found.append(way)
            yield way


@by_z3(
    "oracle", control="a quarter of the resolution is said to be enough", is_long=True, share=0.25
)
def resolution_holds_after_a_store(share: float = 1) -> Claims:
    """If a cell's move is off by its resolution or more, the oracle refuses the result, whichever
    neighbour of it is stored. In every format, for every `compute`, `grad`, `state` and `update`,
    and for a store that truncates."""

    def claim(way: Mapping[str, Any], x: Inputs) -> Claim:
        # It holds nothing else, so code that reads more of a contract stops the proof.
        arithmetic = SimpleNamespace(fmt=SimpleNamespace(unit_roundoff=x.size("roundoff")))
        contract: Any = SimpleNamespace(**way, ar=arithmetic)
        known, move, off = _range(x), x.real("move"), x.real("off")
        start = known.value - move
        length = abs(known.value - start)
        stored = _either_neighbour(x, known.value + off, contract.fmt)
        is_off = abs(off) >= resolution_of(known, start, contract) * length * share
        allowed = Allowed.of(ContractBound.visible(contract, known))
        return Claim(allowed.refuses(stored), [move != 0, is_off])

    return (for_all(partial(claim, way)) for way in _ways_to_store())
