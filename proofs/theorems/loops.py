"""The loops of `steplaw.optim` that deal a step out over rows and over parameters."""

from collections.abc import Callable, Sequence
from itertools import permutations, product
from typing import Any

import numpy as np
from sympy import Symbol, symarray

import spec.storm
import spec.storm_caffe2
from proofs.induction import any_past, in_every_case, same_point
from proofs.outcome import Outcome, all_of
from proofs.provers.branches import Path
from proofs.provers.handles import Handles, on_handles
from proofs.provers.pasts import AnyPast
from proofs.theorem import Claims, by_sympy
from spec.histories import Resumed
from spec.principles import Point
from spec.tensors import Cells
from steplaw import optim
from steplaw.rules.rule import Rule

CAFFE2, STORM = optim.Caffe2Storm.definition, optim.Storm.definition


def _unknown(name: str, shape: Any) -> Any:
    return Symbol(name) if name == "grad_sq_sum" else symarray(name, shape)


def _symbolic_options(rule: Rule) -> dict[str, Any]:
    return {option.name: Symbol(option.name) for option in rule.options}


def _past(rule: Rule, path: Path, size: int) -> AnyPast:
    return any_past(rule, path, Cells((size,)), {}, lambda name: _unknown(name, size))


def _after(
    kind: Any, params: Sequence[Point], count: Any, step: Callable[[Any, Handles], None]
) -> list[Point]:
    """Where `step` takes an optimizer that has taken `count` steps to these parameters."""
    with on_handles() as handles:
        arrays = [handles.array(each.param) for each in params]
        values = _symbolic_options(kind.definition).items()
        optimizer = kind(arrays, **{name: float(handles.array(x)) for name, x in values})
        for slot, each in zip(optimizer._listing, params, strict=True):
            slot.state = {name: handles.array(x) for name, x in each.state.items()}
            slot.steps = count
        step(optimizer, handles)
        return [
            Point(handles.expressions(array), {n: handles.expressions(x) for n, x in state.items()})
            for array, state in zip(arrays, optimizer.state(), strict=True)
        ]


def _sparse_step(before: Point, count: Any, rows: Sequence[int], grads: Any) -> Point:
    def step(optimizer: Any, handles: Handles) -> None:
        optimizer.step_sparse([(np.array(rows), handles.array(grads))])

    return _after(optim.Caffe2Storm, [before], count, step)[0]


@by_sympy(
    "storm.caffe2",
    control="the spec applies a repeated row only once",
    read=lambda listed: [*dict(listed).items()],
)
def sparse_equals_spec(read: Callable[[Any], Any] = list) -> Claims:
    """Over the reals, every `step_sparse` of `optim.Caffe2Storm` gives the parameter and the state
    that its spec gives, also where each loop is run pass by pass: on a vector of two rows, of which
    each step lists up to three, in any order and with any repeats."""
    listings = [each for length in (2, 1, 3) for each in product(range(2), repeat=length)]

    def one_step(path: Path) -> Outcome:
        rows, past, p = path.pick(listings), _past(CAFFE2, path, 2), symarray("p", 2)
        grads, before = symarray("g", len(rows)), Point(p, spec.storm_caffe2.sparse_state(past))
        (expected,) = spec.storm_caffe2.sparse_trajectory(
            Resumed(past, p), [read(zip(rows, grads, strict=True))], **_symbolic_options(CAFFE2)
        )
        return same_point(_sparse_step(before, past.count, rows, grads), expected)

    yield in_every_case(one_step)


@by_sympy("storm.caffe2", control="one row is listed twice", extra=(0,))
def sparse_equals_dense(extra: tuple[int, ...] = ()) -> Claims:
    """From any state of `optim.Caffe2Storm` on a 3 by 2 matrix, a `step_sparse` that lists each row
    once, in any order, equals the dense step over the reals. (On floats the order decides how the
    sum of squares rounds.)"""
    p, grads, count = symarray("p", (3, 2)), symarray("g", (3, 2)), _past(CAFFE2, Path([]), 6).count
    before = Point(p, {name: _unknown(name, p.shape) for name in CAFFE2.state})
    (dense,) = _after(
        optim.Caffe2Storm, [before], count, lambda o, handles: o.step([handles.array(grads)])
    )
    for order in permutations(range(3)):
        rows = [*order, *extra]
        yield same_point(_sparse_step(before, count, rows, grads[rows]), dense)


@by_sympy("storm", control="the two gradients are swapped", order=reversed)
def storm_spans_parameters(order: Callable[[Any], Any] = list) -> Claims:
    """Over the reals, every step of `optim.Storm` on a parameter of two cells and one of one cell
    gives what its spec gives for a vector of all three. By induction."""
    p, g, h = (symarray(letter, 3) for letter in "pgh")
    parts = slice(0, 2), slice(2, 3)

    def split(point: Point) -> list[Point]:
        def part(x: Any, cells: slice) -> Any:
            return x[cells] if np.ndim(x) else x

        return [
            Point(point.param[cells], {name: part(x, cells) for name, x in point.state.items()})
            for cells in parts
        ]

    def step(optimizer: Any, handles: Handles) -> None:
        optimizer.step(*([handles.array(x[cells]) for cells in parts] for x in order((g, h))))

    def one_step(path: Path) -> Outcome:
        past = _past(STORM, path, 3)
        found = _after(optim.Storm, split(Point(p, spec.storm.state(past))), past.count, step)
        (expected,) = spec.storm.trajectory(Resumed(past, p), [(g, h)], **_symbolic_options(STORM))
        return all_of(map(same_point, found, split(expected)))

    yield in_every_case(one_step)
