"""The faults that any rule can have. A rule's own are in its registration."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from steplaw.numbers.arrays import Array, dtype_of
from steplaw.numbers.enclosure import Cells, Enclosure, EnclosureArithmetic, Range
from steplaw.numbers.formats import BFLOAT16, FLOAT16, FLOAT32, Format
from steplaw.oracle.case import AddGroup, Configure, Gradient, Operation, Resume, Step
from steplaw.oracle.diagnosis.dialects import dialect_faults
from steplaw.oracle.diagnosis.scaling import OF_SCALING
from steplaw.oracle.judging.model import Model
from steplaw.oracle.judging.ranges import flat, select
from steplaw.oracle.rule import Cell, CheckedRule, Fault
from steplaw.rules.options import Option
from steplaw.rules.rule import Stepped

Apply = Callable[[Model, Operation], None]

_GAPS, _RESUMING = "conformance#missing-gradients", "conformance#resuming"
_BOUND, _CHANGES = "conformance#the-error-bound", "conformance#changing-options"


@cache
def known_faults(rule: CheckedRule, fmt: Format) -> tuple[Fault, ...]:
    """In the order of preference, where several explain as much."""
    narrower = [each for each in (FLOAT32, FLOAT16, BFLOAT16) if each.precision < fmt.precision]
    return (
        _NO_UPDATE,
        *_AT_THE_EDGES,
        *(fault for fault in dialect_faults(rule) if len(fault.choices) == 1),
        *rule.faults,
        *(fault for option in rule.options for fault in _of_option(rule, option, narrower)),
        *_of_state(rule),
        *_of_groups(rule),
        *(() if rule.model else (*_of_gradients(), *OF_SCALING)),
        *(fault for each in narrower for fault in _of_precision(rule, each)),
    )


_NO_UPDATE = Fault(
    "no-update",
    "no update at all: the arrays given must be changed in place",
    "the-update",
    apply=lambda model, operation: None,
)


def _idle_at_rate_zero(model: Model, operation: Operation) -> None:
    if model.options[0][model.rule.rate.name] != 0 or not isinstance(operation, Step):
        model.apply(operation)


def _saturating(model: Model, operation: Operation) -> None:
    model.apply(operation)
    largest = model.case.fmt.largest
    for index in model.poisoned:
        known = model.params[index]
        clipped = Range(np.clip(known.value, -largest, largest), 0.0, False)
        model.params[index] = select(abs(known.value) > largest, clipped, known)


_AT_THE_EDGES = (
    Fault(
        "rate-zero-skipped",
        "a step at a rate of 0 is skipped, though it must still advance the state",
        "ieee-edge-cases",
        apply=_idle_at_rate_zero,
    ),
    Fault(
        "saturates",
        "an overflow saturates at the largest number",
        "ieee-edge-cases",
        apply=_saturating,
    ),
)


@np.errstate(all="ignore")
def _narrowed(values: Cells, fmt: Format) -> Cells:
    return np.asarray(values).astype(dtype_of(fmt)).astype(np.float64)


def _of_option(rule: CheckedRule, option: Option, narrower: list[Format]) -> Iterator[Fault]:
    name = option.name

    def misread(suffix: str, text: str, change: Callable[[Any], Any]) -> Fault:
        return Fault(
            f"{name.replace('_', '-')}-{suffix}",
            f"{name} {text}",
            option.clause,
            options=lambda values: {**values, name: change(values[name])},
        )

    if option.automatic:
        text = f"{name}=None is taken from the format of the first tensor, for all in its group"
        yield Fault(f"{name}-of-first-format", text, option.clause, apply=_by_first_format)
    if option.off is not None:
        yield misread("ignored", "is ignored", lambda _: option.off)
    if option.is_flag:
        yield misread("inverted", "is inverted", lambda value: not value)
        return
    if option.off is None:
        yield misread("dropped", "is left out, as if it were 0", lambda _: 0.0)
        yield misread("is-one", "is left out, as if it were 1", lambda _: 1.0)
    if option.default and option.name in rule.assumed:
        yield misread("ignored", f"stays at {option.default}", lambda _: option.default)
    if option.default and option.off == 0:
        text = f"= 0 is taken for not given, and becomes {option.default}"
        yield misread("zero-is-default", text, lambda value: value or option.default)
    yield misread("sign", "has the wrong sign", lambda value: -value)
    yield misread("doubled", "counts twice", lambda value: 2 * value)
    yield misread("complement", f"is used as 1 - {name}", lambda value: value and 1 - value)
    for fmt in narrower:

        def rounded(value: float, fmt: Format = fmt) -> float:
            return float(_narrowed(value, fmt))

        yield misread(f"in-{fmt.name}", f"is rounded to {fmt.name}", rounded)


def _by_first_format(model: Model, operation: Operation) -> None:
    model.set_options([model.rule.resolved(each, model.case.fmt) for each in model.options])
    model.apply(operation)


def forgetting(*names: str, counts: bool = False, on: type[Operation] = Resume) -> Apply:
    """Loses that state before each such operation."""

    def apply(model: Model, operation: Operation) -> None:
        if isinstance(operation, on):
            model.forget(names, counts)
        model.apply(operation)

    return apply


def _of_state(rule: CheckedRule) -> Iterator[Fault]:
    def stale(model: Model, operation: Operation) -> None:
        if not isinstance(operation, Configure):
            model.apply(operation)

    def sharing(model: Model, operation: Operation) -> None:
        by_shape: dict[tuple[int, ...], dict[str, Range]] = {}
        pairs = zip(model.case.params, model.state, strict=True)
        model.state = [by_shape.setdefault(param.values.shape, state) for param, state in pairs]
        model.apply(operation)

    yield Fault("state-shared", "parameters of one shape share one state", "state", apply=sharing)
    yield Fault(
        "changes-ignored",
        "a changed option has no effect",
        _CHANGES,
        apply=stale,
        shows_in="change",
    )
    names = [name for name in rule.state if name not in rule.counters]
    parts: dict[str, tuple[tuple[str, ...], bool]] = {name: ((name,), False) for name in names}
    if rule.counters:
        parts[f"the {rule.counters[0]} count"] = ((), True)
    if len(parts) > 1:
        parts = {"the state": (tuple(names), True)} | parts
    moments: list[tuple[type[Operation], str, str, str, str]] = [
        (Resume, "resume", "lost-on-load", "is lost in save and load", _RESUMING),
        (Step, "", "cleared", "is cleared at every step", "state"),
        (Configure, "change", "lost-on-change", "is lost when an option changes", _CHANGES),
    ]
    for on, mark, suffix, text, clause in moments:
        for part, (lost, counts) in parts.items():
            id = f"{part.removeprefix('the ')}-{suffix}".replace("_", "-").replace(" ", "-")
            apply = forgetting(*lost, counts=counts, on=on)
            yield Fault(id, f"{part} {text}", clause, apply=apply, shows_in=mark)
    for fmt in (FLOAT32, FLOAT16, BFLOAT16):

        def narrowing(model: Model, operation: Operation, fmt: Format = fmt) -> None:
            for state in model.state if isinstance(operation, Resume) else ():
                state.update({name: _rounded(known, fmt) for name, known in state.items()})
            model.apply(operation)

        text = f"the state is narrowed to {fmt.name} in save and load"
        yield Fault(
            f"state-loaded-as-{fmt.name}", text, _RESUMING, apply=narrowing, shows_in="resume"
        )


def _of_groups(rule: CheckedRule) -> Iterator[Fault]:
    def sharing(names: Collection[str], source: int) -> Apply:
        def apply(model: Model, operation: Operation) -> None:
            model.apply(operation)
            if isinstance(operation, AddGroup):
                shared = {name: model.options[source][name] for name in names}
                model.set_options([{**each, **shared} for each in model.options])

        return apply

    def changing(group: int | None, when: Callable[[int | None], bool]) -> Apply:
        def apply(model: Model, operation: Operation) -> None:
            if isinstance(operation, Configure) and when(operation.group):
                operation = replace(operation, group=group)
            model.apply(operation)

        return apply

    names = [option.name for option in rule.options]
    table = [
        ("group-options-ignored", "all groups use the first one's options", sharing(names, 0)),
        ("group-options-spread", "a new group's options go to all groups", sharing(names, -1)),
        ("all-groups-changed", "a change to one group goes to all", changing(None, lambda n: True)),
        (
            "first-group-changed",
            "a change to all groups reaches only the first",
            changing(0, lambda n: n is None),
        ),
    ]
    for name in names:
        text = f"all groups use the first one's {name}"
        table.append((f"{name.replace('_', '-')}-of-first-group", text, sharing([name], 0)))
    clause = "conformance#parameter-groups"
    return (Fault(id, text, clause, apply=f, shows_in="groups") for id, text, f in table)


def regrading(change: Callable[[Model, int, Gradient | None], Gradient | None]) -> Apply:
    """Steps with other gradients than were given."""

    def apply(model: Model, operation: Operation) -> None:
        if isinstance(operation, Step):
            grads = tuple(change(model, *each) for each in enumerate(operation.grads))
            operation = replace(operation, grads=grads)
        model.apply(operation)

    return apply


def _revaluing(change: Callable[[Array], Array]) -> Apply:
    return regrading(lambda _, __, g: g and replace(g, values=change(g.values.astype(float))))


def _skipping(is_skipped: Callable[[Array], object]) -> Apply:
    return regrading(lambda _, __, g: None if g is None or is_skipped(flat(g.values)) else g)


def _skipping_cells(is_skipped: Callable[[Array], Array]) -> Apply:
    def apply(model: Model, operation: Operation) -> None:
        def copied(known: Range) -> Range:
            return Range(*map(np.array, known))

        params = list(map(copied, model.params))
        states = [{name: copied(known) for name, known in each.items()} for each in model.state]
        model.apply(operation)
        for index, grad in enumerate(operation.grads if isinstance(operation, Step) else ()):
            if grad is not None and grad.rows is None:
                skipped = is_skipped(flat(grad.values))
                model.params[index] = select(skipped, params[index], model.params[index])
                for name in states[index].keys() & set(model.rule.cell_state):
                    now = model.state[index]
                    now[name] = select(skipped, states[index][name], now[name])

    return apply


def _of_gradients() -> Iterator[Fault]:
    def zeros(model: Model, index: int, grad: Gradient | None) -> Gradient:
        return grad or Gradient(np.zeros_like(model.case.params[index].values))

    def stopping(model: Model, operation: Operation) -> None:
        grads = operation.grads if isinstance(operation, Step) else ()
        regrading(lambda _, i, grad: grad if all(grads[:i]) else None)(model, operation)

    def not_finite(values: Array) -> Array:
        return ~np.isfinite(values)

    edges = "ieee-edge-cases"
    table: list[tuple[str, str, str, Apply]] = [
        ("missing-as-zero", "a missing gradient counts as zero", _GAPS, regrading(zeros)),
        ("stops-at-missing", "a missing gradient ends the whole step", _GAPS, stopping),
        ("zero-skipped", "a zero gradient is skipped", _GAPS, _skipping(lambda g: not g.any())),
        (
            "zero-cells-skipped",
            "cells whose gradient is zero are skipped",
            _GAPS,
            _skipping_cells(lambda g: g == 0),
        ),
        (
            "gradient-norm-clipped",
            "each gradient is clipped to a norm of 1",
            "the-update",
            _revaluing(lambda g: g / max(float(np.linalg.norm(g)), 1)),
        ),
        (
            "nan-zeroed",
            "NaN gradients are zeroed",
            edges,
            _revaluing(lambda g: np.where(np.isnan(g), 0, g)),
        ),
        (
            "non-finite-zeroed",
            "NaN and infinite gradients are zeroed",
            edges,
            _revaluing(lambda g: np.where(not_finite(g), 0, g)),
        ),
        (
            "non-finite-replaced",
            "NaN gradients are zeroed, and infinite ones made finite",
            edges,
            regrading(lambda model, _, g: g and replace(g, values=_made_finite(model, g))),
        ),
        (
            "non-finite-skipped",
            "a gradient with a NaN or an inf is skipped",
            edges,
            _skipping(lambda g: not_finite(g).any()),
        ),
    ]
    for id, text, clause, apply in table:
        yield Fault(id, text, clause, apply=apply, shows_in="non-finite" if clause == edges else "")


def _made_finite(model: Model, grad: Gradient) -> Array:
    largest = model.case.fmt.largest
    return np.nan_to_num(flat(grad.values), posinf=largest, neginf=-largest)


def _rounded(known: Range, fmt: Format) -> Range:
    low, high = (_narrowed(known.value + sign * known.error, fmt) for sign in (-1, 1))
    return Range(_narrowed(known.value, fmt), np.fmin(high - low, np.inf), known.may_overflow)


def _of_precision(rule: CheckedRule, fmt: Format) -> Iterator[Fault]:
    def narrow_state(
        names: Collection[str], ar: EnclosureArithmetic, o: Any, c: Cell
    ) -> Stepped[Enclosure]:
        stepped = rule.update(ar, o, c)
        exact = {name: each.range() for name, each in stepped.state.items() if name in names}
        stored = {name: _rounded(known, fmt) for name, known in exact.items()}
        changed = sum((stored[name].value != exact[name].value for name in exact), np.False_)
        # The step may use the state before or after it is narrowed.
        param = stepped.param
        slack = changed * (len(stored) * fmt.unit_roundoff) * (param.magnitude - c.p.magnitude)
        state = {**stepped.state, **{name: ar.within(known) for name, known in stored.items()}}
        return Stepped(replace(param, inherited=param.inherited + slack), state, stepped.grad)

    name = fmt.name
    if not rule.model:
        text = f"gradients are rounded to {name}"
        apply = _revaluing(lambda g: _narrowed(g, fmt))
        yield Fault(f"gradient-in-{name}", text, _BOUND, apply=apply)
    text = f"the state is stored in {name}"
    names = rule.cell_state
    for one in names if len(names) > 1 else ():
        id, part = f"{one.replace('_', '-')}-in-{name}", f"{one} is stored in {name}"
        yield Fault(id, part, "state", partial(narrow_state, [one]), narrows_to=fmt)
    yield Fault(f"state-in-{name}", text, "state", partial(narrow_state, names), narrows_to=fmt)
    text = f"precision is lost: the errors are larger than rounding, though within those of {name}"
    yield Fault(f"precision-of-{name}", text, _BOUND, narrows_to=fmt, is_vague=True)
