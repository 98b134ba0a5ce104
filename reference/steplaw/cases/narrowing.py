"""Brings a case into a subject's domain, and keeps as much of its point as can be kept."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from steplaw.cases.case import AddGroup, Case, Configure, Gradient, LaidOut, Operation, Step
from steplaw.cases.domain import EVERYTHING, Domain, Feature
from steplaw.numbers.arrays import Array
from steplaw.rules.rule import Rule

MOST_ADDED_CELLS = 1 << 22  # by which `--smallest-side` may lengthen the tensors of one case
Laid = TypeVar("Laid", bound=LaidOut)


def within(rule: Rule, domain: Domain, case: Case) -> Case | None:
    """None if no tensor is left."""
    if domain == EVERYTHING:
        return case
    for name, removal in REMOVALS.items():
        if name in domain.lacks and removal.is_in(case):
            case = removal.without_it(case)
    if case.huge_size:
        return replace(case, domain=domain)
    kept, room = [], MOST_ADDED_CELLS
    for index, param in enumerate(case.params):
        lengthened = _lengthened(param.values.shape, domain)
        added = math.prod(lengthened) - param.values.size
        if added <= room and domain.takes(_in_whole_tiles(lengthened, domain)):
            kept.append(index)
            room -= added
    if not kept or (len(kept) < len(case.params) and len(case.group_sizes) > 1):
        return None
    # The cases of a rule with matrix products are sparse by design, which repeating would undo.
    case = _padded(case.with_parameters(kept), domain, _lengthened, bool(rule.uses.products))
    return replace(_padded(case, domain, _in_whole_tiles, with_zeros=False), domain=domain)


def is_within_its_domain(case: Case) -> bool:
    domain = case.domain
    if any(REMOVALS[name].is_in(case) for name in domain.lacks):
        return False
    return bool(case.huge_size) or all(domain.takes(param.values.shape) for param in case.params)


def _lengthened(shape: tuple[int, ...], domain: Domain) -> tuple[int, ...]:
    return tuple(max(side, domain.smallest_side) for side in shape)


def _in_whole_tiles(shape: tuple[int, ...], domain: Domain) -> tuple[int, ...]:
    if math.prod(shape) % domain.cells == 0:
        return shape
    *outer, length = shape or (max(domain.smallest_side, 1),)
    unit = domain.cells // math.gcd(domain.cells, math.prod(outer))
    return *outer, -(-length // unit) * unit


def _padded(
    case: Case,
    domain: Domain,
    shape_for: Callable[[tuple[int, ...], Domain], tuple[int, ...]],
    with_zeros: bool,
) -> Case:
    shapes = [shape_for(param.values.shape, domain) for param in case.params]

    def padded(values: Array, shape: tuple[int, ...]) -> Array:
        if values.shape == shape:
            return values
        values = np.atleast_1d(values)
        widths = [(0, new - old) for new, old in zip(shape, values.shape, strict=True)]
        return np.pad(values, widths, "constant" if with_zeros else "wrap")

    def gradient(grad: Gradient | None, shape: tuple[int, ...]) -> Gradient | None:
        if grad is None or grad.values.shape == shape:
            return grad
        if grad.rows is not None:
            return replace(grad, values=padded(grad.values, (*grad.rows.shape, *shape[1:])))
        previous, onto = (x if x is None else padded(x, shape) for x in (grad.previous, grad.onto))
        layout = "contiguous" if with_zeros and grad.layout == "broadcast" else grad.layout
        return Gradient(padded(grad.values, shape), layout, previous=previous, onto=onto)

    pairs = zip(case.params, shapes, strict=True)
    params = tuple(replace(param, values=padded(param.values, shape)) for param, shape in pairs)
    return replace(case.with_gradients(lambda x: map(gradient, x.grads, shapes)), params=params)


def _is_strided(tensor: LaidOut) -> bool:
    return tensor.layout not in ("contiguous", "misaligned")


def _without_strides(case: Case) -> Case:
    def packed(tensor: Laid) -> Laid:
        return replace(tensor, layout="contiguous") if _is_strided(tensor) else tensor

    case = case.with_gradients(lambda step: (grad and packed(grad) for grad in step.grads))
    return replace(case, params=tuple(map(packed, case.params)))


def _with_joined(case: Case) -> Iterator[tuple[Operation, int]]:
    """Each operation, with the number of parameters that have joined by then."""
    joined = case.group_sizes[0]
    for operation in case.operations:
        joined += operation.count if isinstance(operation, AddGroup) else 0
        yield operation, joined


def _has_gaps(case: Case) -> bool:
    steps = (x.grads[:joined] for x, joined in _with_joined(case) if isinstance(x, Step))
    return not case.setting and not all(map(all, steps))


def _without_gaps(case: Case) -> Case:
    """A missing gradient is taken from another step, so that it is of the case's own kind."""

    def filler(index: int, step: Step) -> Gradient:
        alike = (each.grads[index] for each in case.steps if each.sparse == step.sparse)
        if other := next(filter(None, alike), None):
            return replace(other, onto=None)
        dtype = case.gradients()[0].values.dtype if case.precision.grad else None
        ones = np.ones_like(case.params[index].values, dtype)
        if step.sparse:
            return Gradient(ones[:1], rows=np.zeros(1, np.int64))
        has_second = any(grad.previous is not None for grad in case.gradients())
        return Gradient(ones, previous=ones if has_second else None)

    def filled(step: Step, joined: int) -> Step:
        grads = (grad or filler(index, step) for index, grad in enumerate(step.grads[:joined]))
        return replace(step, grads=(*grads, *step.grads[joined:]))

    operations = (filled(x, n) if isinstance(x, Step) else x for x, n in _with_joined(case))
    return replace(case, operations=tuple(operations))


def _with_cells(case: Case) -> Sequence[int]:
    return [index for index, param in enumerate(case.params) if param.values.size]


def _in_one_group(case: Case) -> Case:
    others = (each for each in case.operations if not isinstance(each, AddGroup))
    plain = (replace(x, group=None) if isinstance(x, Configure) else x for x in others)
    return _without_gaps(replace(case, operations=tuple(plain)))


def _has_non_finite_input(case: Case) -> bool:
    options = np.array([value for each in case.all_options() for value in each.values()])
    return not all(np.isfinite(each).all() for each in (options, *case.arrays()))


class Removal(NamedTuple):
    words: str
    is_in: Callable[[Case], bool]
    without_it: Callable[[Case], Case]


REMOVALS: dict[Feature, Removal] = {
    "groups": Removal("parameter groups", lambda case: len(case.group_sizes) > 1, _in_one_group),
    "missing-gradients": Removal("missing gradients", _has_gaps, _without_gaps),
    "empty": Removal(
        "empty tensors",
        lambda case: len(_with_cells(case)) < len(case.params),
        lambda case: case.with_parameters(_with_cells(case)),
    ),
    "strides": Removal(
        "tensors that are not contiguous",
        lambda case: any(map(_is_strided, (*case.params, *case.gradients()))),
        _without_strides,
    ),
    "non-finite": Removal(  # such a case has no other point
        "inf and NaN as input", _has_non_finite_input, lambda case: case.with_parameters([])
    ),
}
