"""Clears cells without a bound: the fast path is a legal evaluation, so its results are allowed.

The finite values that are allowed form an interval, so whatever lies between two such results is
allowed too. Nothing is refused here.
"""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from steplaw import fast
from steplaw.auditing.transition import Transition, unchanged
from steplaw.bound.step import PARAM
from steplaw.fast.blocks import Sweeper
from steplaw.fast.blockwise import Blockwise
from steplaw.fast.rounding import converted
from steplaw.fast.threads import thread_count
from steplaw.numbers.arrays import Array, dtype_of, format_of
from steplaw.numbers.formats import FLOAT32, Format, widest
from steplaw.rules.options import spell
from steplaw.rules.rule import Rule

FEWEST_RETRIED = 1 << 10  # fewer cells are bounded as quickly as they are stepped again

_sweepers: dict[
    str, Sweeper
] = {}  # by profile: the fast path's scratch memory, which all blocks share


class Evaluation(NamedTuple):
    fmt: Format  # in which all arithmetic is done; each result is then stored to nearest
    profile: str


@cache
def fast_class_of(rule: Rule) -> Callable[..., Blockwise] | None:
    """None also where cells are coupled, since a subject's sums have another order."""
    if rule.is_own or rule.uses.couples_cells or rule.writes_gradients:
        return None
    for name in fast.__all__:
        cls = getattr(fast, name)
        if hasattr(cls, "definition") and cls.definition.family == rule.family:
            dialect: Callable[..., Blockwise] = cls.dialect(rule.name, **rule.chosen)
            return dialect
    return None


def suspects(transition: Transition) -> Iterator[Array]:
    """For one block after another, the cells that need a bound."""
    evaluations, blocks = evaluations_of(transition), transition.blocks()
    steppers = [_Stepper() for _ in range(thread_count())]

    def of_block(stepper: _Stepper, block: tuple[int, Transition]) -> Array:
        return block[0] + _suspects(block[1], stepper, evaluations)

    with ThreadPoolExecutor(len(steppers)) as pool:  # which starts none until it has work
        while some := list(islice(blocks, len(steppers))):
            others = pool.map(of_block, steppers[1:], some[1:])
            yield from [of_block(steppers[0], some[0]), *others]


def in_own_format(t: Transition) -> Array | None:
    """The new parameter, with every operation rounded to its format, if the fast path gives it."""
    if t.setting.fast is None:
        return None
    results = _Stepper().step(t, Evaluation(t.contract.fmt, "plain"))
    return results[PARAM] if results else None


def evaluations_of(t: Transition) -> list[Evaluation]:
    """At most two, the likelier first. Fused kernels compute half formats in float32."""
    setting = t.setting
    if setting.fast is None or t.grad is None or t.quantized_cells:
        return []
    formats = {format_of(x.dtype) for x in (t.grad, *t.before.values(), *t.after.values())}
    wide = widest(FLOAT32, setting.precision.arithmetic or FLOAT32, *formats)
    names = setting.rule.profile_names
    profile = setting.profile if setting.profile in names else "plain"
    if formats != {wide} and len(formats) == 1 and not setting.precision:
        return [Evaluation(wide, profile), Evaluation(formats.pop(), profile)]
    return [Evaluation(wide, each) for each in dict.fromkeys([profile, "plain"])]


@np.errstate(all="ignore")
def _suspects(t: Transition, stepper: "_Stepper", evaluations: list[Evaluation]) -> Array:
    if t.grad is None:
        first: Mapping[str, Array] | None = unchanged(t)
    else:
        first = stepper.step(t, evaluations[0]) if evaluations else None
    if first is None or not first.keys() <= t.after.keys():
        return np.arange(t.size)
    differs = np.zeros(t.size, bool)
    for name, values in first.items():
        if values.dtype != t.after[name].dtype:
            return np.arange(t.size)
        word = f"u{values.itemsize}"
        differs |= values.view(word) != t.after[name].view(word)
    cells = np.flatnonzero(differs)
    if len(evaluations) < 2 or cells.size < FEWEST_RETRIED:
        return cells
    rest = t.take(cells)
    if (second := stepper.step(rest, evaluations[1])) is None:
        return cells
    is_between = np.ones(cells.size, bool)
    for name, values in second.items():
        a, b, got = first[name][cells], values, rest.after[name]
        is_between &= (np.minimum(a, b) <= got) & (got <= np.maximum(a, b)) & np.isfinite(a - b)
    return cells[~is_between]


class _Stepper:
    """Steps one block after another in the same memory. `load` and `save` would each copy it."""

    def __init__(self) -> None:
        self._optimizers: dict[Evaluation, Blockwise] = {}
        self._memory: dict[tuple[Evaluation, str], Array] = {}

    def step(self, t: Transition, evaluation: Evaluation) -> dict[str, Array] | None:
        """The results, in the subject's formats. They last until this evaluation's next step."""
        assert t.grad is not None
        dtype, grad = dtype_of(evaluation.fmt), t.grad
        if t.grad_scale != 1:
            grad = converted(grad.astype(np.float64) / t.grad_scale, dtype)
        state = {name: self._copy(evaluation, name, cells) for name, cells in t.before.items()}
        state |= {name: each.astype(dtype) for name, each in t.small_before.items()}
        try:
            optimizer = self._optimizer(t, evaluation)
            [slot] = optimizer._listing
            slot.tensor = slot.array = state.pop(PARAM)
            slot.shape = slot.array.shape
            slot.state, slot.steps = state, t.steps
            optimizer.step([grad.astype(dtype, copy=False)])
        except ValueError:  # a group or a scheduler can set what a constructor would refuse
            return None
        results = {PARAM: slot.array}
        results |= {name: x for name, x in slot.state.items() if name in optimizer.cell_state}
        for name, cells in results.items():
            if name in t.after and t.after[name].dtype != dtype:
                results[name] = converted(cells, t.after[name].dtype)
        return results

    def _copy(self, evaluation: Evaluation, name: str, cells: Array) -> Array:
        room = self._memory.get((evaluation, name))
        if room is None or room.size < cells.size:
            room = self._memory[evaluation, name] = np.empty(cells.size, dtype_of(evaluation.fmt))
        room[: cells.size] = cells
        return room[: cells.size]

    def _optimizer(self, t: Transition, evaluation: Evaluation) -> Blockwise:
        if evaluation not in self._optimizers:
            setting, param = t.setting, np.empty(0, dtype_of(evaluation.fmt))
            assert setting.fast
            values = setting.rule.resolved(setting.values, t.contract.fmt)
            options = spell(setting.rule.upstream_spellings, values)
            optimizer = setting.fast([param], profile=evaluation.profile, **options)
            optimizer._sweeper = _sweepers.setdefault(evaluation.profile, optimizer._sweeper)
            self._optimizers[evaluation] = optimizer
        return self._optimizers[evaluation]
