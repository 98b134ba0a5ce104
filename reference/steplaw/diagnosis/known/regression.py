"""The ways in which a sharded trainer goes wrong."""

from collections.abc import Callable
from functools import partial

import numpy as np

from steplaw.bound import ranges
from steplaw.bound.enclosure import Enclosure, Range
from steplaw.cases.case import Operation, Resume, Step
from steplaw.cases.following import (
    Advance,
    bounds_of,
    gradient_from,
    residual_of,
    row_of,
    with_results,
)
from steplaw.cases.position import Parameter, Position
from steplaw.cases.regression import Placement
from steplaw.diagnosis.hypothesis import Detour
from steplaw.diagnosis.known.detours import at_steps
from steplaw.numbers.arrays import Cells

_EARLIER = "earlier"  # kept among the state: what a fault carries from one step to the next


def _changed(position: Position, change: Callable[[Parameter], Parameter]) -> Position:
    return position._replace(params=(change(position.params[0]),))


def _at_count(position: Position, count: int) -> Position:
    return _changed(position, lambda weights: weights._replace(steps=count))


def _rows(position: Position) -> int:
    return len(position.setting["targets"])


def _trained(position: Position, residual: Enclosure, held: Cells = slice(None)) -> Position:
    """Steps the coordinates that are `held`."""
    [old], bounds = position.params, bounds_of(position, 0, [gradient_from(position, residual)])
    is_held, zeros = np.zeros(old.cells.value.size, bool), ranges.exactly(0 * old.cells.error)
    is_held[held] = True
    state = {n: ranges.select(is_held, x, old.state.get(n, zeros)) for n, x in bounds.state.items()}
    param = ranges.select(is_held, bounds.param, old.cells)
    return with_results(position, {0: bounds._replace(param=param, state=state)})


def _training(train: Callable[[Position], Position]) -> Detour:
    def detour(onward: Advance, position: Position, step: Step) -> Position:
        return _at_count(train(position), position.params[0].steps + 1)

    return at_steps(detour)


def _local(position: Position) -> Position:
    for held, residual in [(x, residual_of(position, x)) for x in position.setting["placement"]]:
        position = _trained(position, residual, held)
    return position


def _one_after_another(position: Position) -> Position:
    for held in position.setting["placement"]:
        position = _trained(position, residual_of(position), held)
    return position


def _averaged(position: Position) -> Position:
    ar = position.params[0].contract.ar
    target, owners = ar.cells(row_of(position)[1]), ar.scalar(len(position.setting["placement"]))
    return _trained(position, (residual_of(position) + target) / owners - target)


def _remembering(position: Position, known: Range) -> Position:
    kept = ranges.spread(known, position.params[0].cells.value.shape)
    return _changed(position, lambda x: x._replace(state={**x.state, _EARLIER: kept}))


def _stale(starts_at_zero: bool, position: Position) -> Position:
    [weights], now = position.params, residual_of(position)
    ar, earlier = weights.contract.ar, weights.state.get(_EARLIER)
    first = ar.zero if starts_at_zero else now
    return _remembering(_trained(position, ar.inexact(*earlier) if earlier else first), now.range())


def _from_old_weights(position: Position) -> Position:
    [weights] = position.params
    old = _changed(position, lambda x: x._replace(cells=x.state.get(_EARLIER, x.cells)))
    return _remembering(_trained(position, residual_of(old)), weights.cells)


def _on_row(row: Callable[[int, int], int]) -> Detour:
    """`row` is given the count, and the number of rows."""

    def detour(onward: Advance, position: Position, step: Step) -> Position:
        count = position.params[0].steps
        return _at_count(onward(_at_count(position, row(count, _rows(position))), step), count + 1)

    return at_steps(detour)


def _resuming(spoil: Callable[[Position, Placement], Position]) -> Detour:
    """`spoil` is given the placement that the run was saved under."""

    def detour(onward: Advance, position: Position, operation: Operation) -> Position:
        after = onward(position, operation)
        return (
            spoil(after, position.setting["placement"]) if isinstance(operation, Resume) else after
        )

    return detour


def _showing_any_counters(inner: Detour, empty_owners_lag: bool = False) -> Detour:
    """A fault in the cursor may show in any of them."""

    def detour(onward: Advance, position: Position, operation: Operation) -> Position:
        after = inner(onward, position, operation)
        unknown = Range(np.zeros(1), np.inf, False)
        counters = dict.fromkeys(after.rule.counters, unknown)
        if empty_owners_lag:
            is_empty = np.array([not held for held in after.setting["placement"]])
            behind = ranges.between(0, after.params[0].steps - 1)
            counters["update"] = ranges.select(is_empty, behind, unknown)
        stepped = {i: x._replace(state={**x.state, **counters}) for i, x in after.stepped.items()}
        return after._replace(stepped=stepped)

    return detour


def _shifted(by: int) -> Detour:
    shift = _resuming(lambda position, _: _at_count(position, position.params[0].steps + by))
    return _showing_any_counters(shift)


def _lagging(when: Callable[[Placement], bool]) -> Detour:
    return _showing_any_counters(_restarting(when), empty_owners_lag=True)


def _restarting(when: Callable[[Placement], bool]) -> Detour:
    def spoil(position: Position, old: Placement) -> Position:
        count = position.params[0].steps
        return _at_count(position, count - count % _rows(position)) if when(old) else position

    return _resuming(spoil)


def _reordered(position: Position, cells: Cells) -> Position:
    return _changed(
        position, lambda x: x._replace(state={n: ranges.cut(s, cells) for n, s in x.state.items()})
    )


def _read_back(order: slice) -> Detour:
    """The accumulators are read owner by owner, in this order of the old owners."""

    def spoil(position: Position, old: Placement) -> Position:
        source, target = (
            np.concatenate(each) for each in (old[order], position.setting["placement"])
        )
        return _reordered(position, source[np.argsort(target)].astype(int))

    return _resuming(spoil)


_BACKWARDS = slice(None, None, -1)
_BY_KEY: dict[str, Detour] = {
    "local-residual": _training(_local),
    "residual-between-owners": _training(_one_after_another),
    "stale-residual": _training(partial(_stale, False)),
    "stale-residual.from-zero": _training(partial(_stale, True)),
    "stale-residual.of-old-weights": _training(_from_old_weights),
    "prediction-averaged": _training(_averaged),
    "cursor-ahead": _on_row(lambda count, rows: count + 1),
    "cursor-behind": _on_row(lambda count, rows: count - 1),
    "cursor-stuck": _on_row(lambda count, rows: 0),
    "last-row-skipped": _on_row(lambda count, rows: count % max(rows - 1, 1)),
    "resumes-ahead": _shifted(1),
    "resumes-behind": _shifted(-1),
    "accumulators-by-position": _read_back(slice(None)),
    "accumulators-swapped": _read_back(_BACKWARDS),
    "accumulators-swapped.reversed": _resuming(lambda at, _: _reordered(at, _BACKWARDS)),
    "cursor-lost": _showing_any_counters(_restarting(lambda old: True)),
    "empty-owner-behind": _lagging(lambda old: not all(old)),
    "empty-owner-behind.first": _lagging(lambda old: not old[0]),
    "empty-owner-behind.last": _lagging(lambda old: not old[-1]),
}
DETOURS = {f"regression/{key}": detour for key, detour in _BY_KEY.items()}
