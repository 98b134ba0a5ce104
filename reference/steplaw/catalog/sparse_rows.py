"""The ways in which a sparse kernel mishandles its rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from steplaw.oracle.case import Gradient
from steplaw.oracle.diagnosis.faults import regrading
from steplaw.oracle.judging.model import Model
from steplaw.oracle.rule import Fault


@dataclass(frozen=True, eq=False)
class _Merged(Gradient):
    given: Gradient | None = None


def _unmerged(grad: Gradient) -> Gradient:
    return grad.given or grad if isinstance(grad, _Merged) else grad


def _merged(grad: Gradient) -> Gradient:
    if grad.rows is None or not grad.rows.size:
        return grad
    rows, positions = np.unique(grad.rows.reshape(-1), return_inverse=True)
    given = grad.values.astype(float).reshape(grad.rows.size, -1)
    values = np.zeros((rows.size, given.shape[1]))
    np.add.at(values, positions, given)
    return _Merged(values, rows=rows, given=grad)


def _densified(model: Model, index: int, grad: Gradient | None) -> Gradient | None:
    if grad is None or grad.rows is None or not grad.rows.size:
        return grad
    merged = _merged(grad)
    dense = np.zeros((len(model.case.params[index].values), merged.values.shape[1]))
    dense[merged.rows] = merged.values
    return Gradient(dense)


def _with_absent_rows(model: Model, index: int, grad: Gradient | None) -> Gradient | None:
    if grad is None or grad.rows is None or not grad.rows.size:
        return grad
    if np.unique(grad.rows).size == grad.rows.size:  # the model takes listed rows one by one
        return _densified(model, index, grad)
    absent = np.setdiff1d(np.arange(len(model.case.params[index].values)), grad.rows)
    given = grad.values.astype(float).reshape(grad.rows.size, -1)
    values = np.concatenate([given, np.zeros((absent.size, given.shape[1]))])
    return Gradient(values, rows=np.append(grad.rows, absent))


def faults() -> Iterator[Fault]:
    merging = regrading(lambda model, index, grad: grad and _merged(grad))
    rows = "sparse-rows"
    text = "duplicate indices are merged into one row"
    yield Fault("rows-merged", text, rows, apply=merging)
    yield Fault("rows-merged", text, rows, apply=merging, totalled=_unmerged)
    text = "the squares are summed after duplicate indices are merged"
    yield Fault("squares-after-merging", text, rows, totalled=_merged)
    text = "absent rows move, as if their gradient were zero"
    for filled in (_densified, _with_absent_rows):
        yield Fault("absent-rows-move", text, rows, apply=regrading(filled))
