"""Sparse STORM for any number of rows, and any list of them.

The first theorem is the induction over the shipped loops. The second is that over the spec's
closed form, which says the same of a row that is listed any number of times.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
from sympy import Expr, Function, S, Symbol, symbols

import spec.principles
from proofs.induction import in_every_case
from proofs.outcome import Outcome, refuted
from proofs.provers.any_length import AnyList, as_symbols, total
from proofs.provers.any_loops import Loop, on_any_length
from proofs.provers.branches import Path
from proofs.provers.counts import ANY_STEP, Count
from proofs.provers.handles import Handles, on_handles
from proofs.provers.identities import equal
from proofs.provers.pasts import AnyPast
from proofs.provers.symbols import Real
from proofs.theorem import Claims, by_sympy
from spec import storm_caffe2
from spec.histories import Resumed
from spec.tensors import Cells
from steplaw import optim
from steplaw.numbers.totals import with_totals
from steplaw.optim import reference, runner

RULE = optim.Caffe2Storm.definition
OPTIONS = {option.name: Symbol(option.name) for option in RULE.options}
ROWS, LISTED = symbols("rows listed", integer=True, positive=True)
row_at, g = Function("row", integer=True, nonnegative=True), Function("g")


class _AnyRows:
    """A table with one cell in each row. In each loop, a row holds a new unknown."""

    shape, size, dtype = (Count(ROWS),), Count(ROWS), np.dtype(np.float64)

    def __init__(self, name: str, handles: Handles) -> None:
        self._name, self._handles = name, handles
        self._loops: list[Loop | None] = []
        self.writes: list[tuple[Loop | None, Expr, Expr]] = []

    def found_by(self, loop: Loop | None, row: Expr) -> Any:
        if loop not in self._loops:
            self._loops.append(loop)
        return Function(f"{self._name}{self._loops.index(loop)}")(row)

    def __getitem__(self, at: tuple[Count, Any]) -> Any:
        if self.writes:
            raise TypeError(f"the code reads {self._name} again after it has written there")
        return self._handles.array(self.found_by(Loop.current, S(at[0])))

    def __setitem__(self, at: tuple[Count, Any], cell: Any) -> None:
        self.writes.append((Loop.current, S(at[0]), self._handles.expressions(cell)))


class _Gradients:
    def __init__(self, handles: Handles) -> None:
        self._handles = handles

    def __getitem__(self, at: tuple[Count, Any]) -> Any:
        return self._handles.array(g(S(at[0])))


def _shipped_step(has_sum: bool) -> tuple[_AnyRows, _AnyRows, Expr]:
    """The parameter, the moment and the sum of squares after it."""

    def summed(terms: AnyList) -> Real:
        return Real(total(AnyList(terms.length, lambda i: terms.at(i).expr)))

    rows: Any = SimpleNamespace(tolist=lambda: AnyList(LISTED, lambda i: Count(row_at(i))))
    loops = reference.RowByRow._update_rows, runner.Runner._run_calls, with_totals
    without_tables = SimpleNamespace(**vars(np) | {"zeros": lambda *_: None})
    with on_handles() as handles, mock.patch.object(handles, "sum", summed):
        values: Any = {name: float(handles.array(x)) for name, x in OPTIONS.items()}
        optimizer: Any = optim.Caffe2Storm([np.zeros(1)], **values)
        ((_, slot, _, options),) = optimizer._listed([np.zeros(1)])
        param, moment = _AnyRows("p", handles), _AnyRows("m", handles)
        slot.array, slot.steps, slot.state = param, ANY_STEP, {"moment": moment}
        if has_sum:
            slot.state["grad_sq_sum"] = handles.array(Symbol("grad_sq_sum"))
        with on_any_length(*loops), mock.patch.object(runner, "np", without_tables):
            optimizer._update_rows(slot, rows, _Gradients(handles), options)
        return slot.array, slot.state["moment"], handles.expressions(slot.state["grad_sq_sum"])


def _spec_step(past: AnyPast, p: Expr, gradients: Any, squares: Expr) -> list[Expr]:
    """Of one row that is listed with each of these gradients, where all listed have `squares`."""
    with (
        mock.patch.dict(vars(storm_caffe2.sparse_sum_of_squares), term=lambda now: squares),
        mock.patch.object(storm_caffe2, "list", lambda x: x, create=True),
    ):
        (point,) = storm_caffe2.sparse_trajectory(Resumed(past, [p]), [gradients], **OPTIONS)
    return [*point.param, *point.state["moment"], point.state["grad_sq_sum"]]


def _past(moment: Expr) -> AnyPast:
    known = {"moment": np.array([moment]), "grad_sq_sum": Symbol("grad_sq_sum")}
    return AnyPast(ANY_STEP, Cells((1,)), {}, Path([]), True, known.__getitem__)


def _of_all_listed() -> Expr:
    listed = AnyList(LISTED, lambda i: (Count(row_at(i)), g(i)))
    now: Any = SimpleNamespace(gradient=listed)
    with on_any_length(storm_caffe2.listed_squares):
        return storm_caffe2.listed_squares(now)


@by_sympy(
    "storm.caffe2",
    control="the sum of squares has one listed row more",
    squares=lambda: _of_all_listed() + g(0) ** 2,
)
def sparse_loop_equals_spec(squares: Callable[[], Expr] = _of_all_listed) -> Claims:
    """Over the reals, for a vector of any number of rows and any list of indices, repeats
    included: `optim.Caffe2Storm` takes the listed rows in turn, and writes no other. From what
    earlier turns have left in a row, it takes the spec's step for that row alone, with the spec's
    sum of all listed squares. By induction over the shipped loops."""

    def one_step(path: Path) -> Outcome:
        has_sum = path.pick([True, False])
        param, moment, grad_sq_sum = _shipped_step(has_sum)
        ((loop, row, new_param),), ((same_loop, same_row, new_moment),) = (
            param.writes,
            moment.writes,
        )
        if not (loop and loop is same_loop and loop.is_complete and loop.items.length == LISTED):
            return refuted("not every listed row has its turn")
        if not row == same_row == row_at(loop.items.index):
            return refuted(f"the turn of {row_at(loop.items.index)} writes {row} and {same_row}")
        past = _past(moment.found_by(loop, row))
        p, listed = param.found_by(loop, row), [(0, g(loop.items.index))]
        expected = _spec_step(past, p, listed, squares())
        if not has_sum:
            expected = [
                x.xreplace({Symbol("grad_sq_sum"): OPTIONS["grad_sq_init"]}) for x in expected
            ]
        return equal(as_symbols([new_param, new_moment, grad_sq_sum]), as_symbols(expected))

    yield in_every_case(one_step)


_CLOSED_FORM = (
    storm_caffe2.average,
    storm_caffe2.samples_of_cells,
    storm_caffe2.kept_of_cells,
    storm_caffe2.sparse_point,
    spec.principles.faded_sum,
)


@by_sympy("storm.caffe2", control="the last turn takes the first gradient", gradient=lambda _: g(0))
def spec_takes_repeats_in_turn(gradient: Callable[[Expr], Expr] = g) -> Claims:
    """Over the reals, in the spec, for any rate and weight: to list another row leaves a row as
    it is, and to list a row once more, after any number of times, is to take one more step for that
    row alone. With sparse-loop-equals-spec, every sparse step gives what its spec gives."""
    p, moment, squares, rate = symbols("p m squares rate")
    # Both sides are polynomials in it, so they agree at zero if they do elsewhere.
    kept = Symbol("kept", nonzero=True)
    times = Symbol("times", integer=True, nonnegative=True)

    def after(p: Expr, moment: Expr, gradients: Any) -> list[Expr]:
        with (
            on_any_length(*_CLOSED_FORM),
            mock.patch.object(storm_caffe2, "rate_and_weight", lambda *_: (rate, 1 - kept)),
        ):
            return _spec_step(_past(moment), p, gradients, squares)[:2]

    def listed(length: Expr) -> AnyList:
        return AnyList(length, lambda i: (0, g(i)))

    moved, averaged = after(p, moment, listed(times))
    once_more = after(moved, averaged, [(0, gradient(times))])
    yield equal(as_symbols(after(p, moment, listed(times + 1))), as_symbols(once_more))
    yield equal(after(p, moment, [(Count(times + 1), g(0))]), [p, moment])
