"""The ways in which a sharded trainer goes wrong."""

from collections.abc import Callable

import numpy as np

from steplaw.catalog.regression.model import ACCUMULATOR, Training
from steplaw.numbers.enclosure import Range
from steplaw.oracle.case import Operation, Resume, Step
from steplaw.oracle.diagnosis.faults import Apply
from steplaw.oracle.judging.model import Model
from steplaw.oracle.rule import Fault


def _stepping(train: Callable[[Training], None]) -> Apply:
    def apply(model: Model, operation: Operation) -> None:
        assert isinstance(model, Training)
        if isinstance(operation, Step):
            train(model)
            model.counts[0] += 1
        else:
            model.apply(operation)

    return apply


def _resuming(spoil: Callable[[Training, list[list[int]]], None]) -> Apply:
    """`spoil` is given the placement that the run was saved under."""

    def apply(model: Model, operation: Operation) -> None:
        assert isinstance(model, Training)
        before = model.placement
        model.apply(operation)
        if isinstance(operation, Resume):
            spoil(model, before)

    return apply


def _local(model: Training) -> None:
    for held, residual in [(held, model.residual(held)) for held in model.placement]:
        model.train(residual, held)


def _averaged(model: Training) -> None:
    target = model.ar.cells(model.target)
    model.train((model.residual() + target) / model.ar.scalar(len(model.placement)) - target)


def _one_after_another(model: Training) -> None:
    for held in model.placement:
        model.train(model.residual(), held)


def _stale(starts_at_zero: bool) -> Apply:
    def train(model: Training) -> None:
        now = model.residual()
        first = model.ar.zero if starts_at_zero else now
        model.train(first if model.kept is None else model.kept)
        model.kept = now

    return _stepping(train)


def _old_weights(model: Training) -> None:
    now = model.params[0]
    model.params[0] = model.kept or now
    residual = model.residual()
    model.params[0] = model.kept = now
    model.train(residual)


def _on_row(row: Callable[[Training], int]) -> Apply:
    def train(model: Training) -> None:
        count, model.counts[0] = model.counts[0], row(model)
        model.train(model.residual())
        model.counts[0] = count

    return _stepping(train)


def _shifted(by: int) -> Apply:
    def spoil(model: Training, _: object) -> None:
        model.counts[0] += by

    return _resuming(spoil)


def _moved(order: Callable[[list[list[int]]], list[list[int]]]) -> Apply:
    """The accumulators are read back owner by owner, in this order of the old owners."""

    def spoil(model: Training, before: list[list[int]]) -> None:
        source, target = ([i for held in p for i in held] for p in (order(before), model.placement))
        if known := model.state[0].get(ACCUMULATOR):
            cells = np.array(source)[np.argsort(target)]
            model.state[0][ACCUMULATOR] = Range(*(each[cells] for each in known))

    return _resuming(spoil)


def _reversed(model: Training, _: object) -> None:
    if known := model.state[0].get(ACCUMULATOR):
        model.state[0][ACCUMULATOR] = Range(*(each[::-1] for each in known))


def _restarting(when: Callable[[list[list[int]]], bool]) -> Apply:
    def spoil(model: Training, before: list[list[int]]) -> None:
        if when(before):
            model.counts[0] -= model.counts[0] % model.rows

    return _resuming(spoil)


_RESIDUAL, _CURSOR = "the-residual", "the-cursor"
_STALE = "the residual is stale: it is that of the step before"
_SWAPPED = "the owners' accumulators are swapped in save and load"
_BEHIND = "an owner without coordinates falls behind, and its progress is saved"
_TABLE: list[tuple[str, str, str, Apply]] = [
    (
        "local-residual",
        "each owner uses the residual of its own prediction, not of the sum",
        _RESIDUAL,
        _stepping(_local),
    ),
    (
        "residual-between-owners",
        "the residual is recomputed after each owner's update",
        _RESIDUAL,
        _stepping(_one_after_another),
    ),
    ("stale-residual", _STALE, _RESIDUAL, _stale(starts_at_zero=False)),
    ("stale-residual", _STALE, _RESIDUAL, _stale(starts_at_zero=True)),
    (
        "stale-residual",
        "the residual is stale: it comes from the weights of the step before",
        _RESIDUAL,
        _stepping(_old_weights),
    ),
    ("cursor-ahead", "the cursor is one row ahead", _CURSOR, _on_row(lambda m: m.counts[0] + 1)),
    ("cursor-behind", "the cursor is one row behind", _CURSOR, _on_row(lambda m: m.counts[0] - 1)),
    ("cursor-stuck", "the cursor never advances", _CURSOR, _on_row(lambda m: 0)),
    (
        "last-row-skipped",
        "the cursor wraps one row early",
        _CURSOR,
        _on_row(lambda m: m.counts[0] % max(m.rows - 1, 1)),
    ),
    ("resumes-ahead", "the cursor skips a row in save and load", "resuming", _shifted(1)),
    ("resumes-behind", "the cursor repeats a row in save and load", "resuming", _shifted(-1)),
    (
        "accumulators-by-position",
        "accumulators are loaded by position, not by coordinate, so new owners get the wrong ones",
        "resuming",
        _moved(lambda owners: owners),
    ),
    ("accumulators-swapped", _SWAPPED, "resuming", _moved(lambda owners: owners[::-1])),
    (
        "accumulators-swapped",
        _SWAPPED,
        "resuming",
        _resuming(_reversed),
    ),
    ("cursor-lost", "the cursor is lost in save and load", "resuming", _restarting(lambda _: True)),
    *(
        ("empty-owner-behind", _BEHIND, "empty-shares", _restarting(when))
        for when in (lambda old: not all(old), lambda old: not old[0], lambda old: not old[-1])
    ),
    (
        "prediction-averaged",
        "the owners' predictions are averaged, not summed",
        _RESIDUAL,
        _stepping(_averaged),
    ),
]
FAULTS = tuple(Fault(id, text, clause, apply=apply) for id, text, clause, apply in _TABLE)
