"""Another choice, an option that is misread, and a count that is off."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from steplaw.bound import ranges
from steplaw.bound.enclosure import Range
from steplaw.cases.case import Operation, Resume, Step, Values
from steplaw.cases.following import Advance, with_results
from steplaw.cases.position import Position
from steplaw.diagnosis.hypothesis import Hypothesis
from steplaw.diagnosis.known.detours import at_steps, each_alone, narrowed
from steplaw.numbers.formats import Format
from steplaw.rules.lookup import relatives_of
from steplaw.rules.options import Option
from steplaw.rules.rule import Rule

# These faults had their ids before they became choices of Adam.
_ADAMS_IDS = {
    "correction-none": "no-correction",
    "correction-first": "second-moment-uncorrected",
    "correction-second": "first-moment-uncorrected",
}
_AS_IN_KERAS = ("lr-in-buffer", "decay-decoupled")


def other_choices(rule: Rule, of: Rule | None = None) -> Iterator[Hypothesis]:
    """Those of the rule, or those that it lacks and another has."""
    for name, choice in (of or rule).open_choices.items():
        for value, text in choice.values.items():
            if value == rule.chosen[name]:
                continue
            id = f"{name}-{value}"
            alike = [each.name for each in relatives_of(rule) if each.chosen.get(name) == value]
            alike += ["sgd.keras"] if rule.family.startswith("sgd") and id in _AS_IN_KERAS else []
            text += f", as in {', '.join(alike[:3])}" if alike else ""
            id = _ADAMS_IDS.get(id, id) if rule.family == "adam" else id
            yield Hypothesis(id, text, choice.clause, choices={name: value})


def of_options(rule: Rule, narrower: list[Format]) -> Iterator[Hypothesis]:
    names = {option.name: option for option in rule.options}
    if decay := names.get("weight_decay"):
        text = "weight decay is left out for tensors of one dimension, such as biases"
        yield Hypothesis(
            "decay-skips-vectors", text, decay.clause, detour=each_alone(_sparing_vectors)
        )
    if decay and "maximize" in names:
        text = "weight decay is flipped by maximize"
        yield Hypothesis("decay-maximized", text, decay.clause, options=_flipping_decay)
    if (eps := names.get("eps")) and eps.kept_above_zero:
        text = "eps rounds to 0 in this format, so a zero gradient gives 0 / 0"
        yield Hypothesis("eps-underflows", text, eps.clause, detour=at_steps(_losing_eps))
    for option in rule.options:
        yield from _misreadings(rule, option, narrower)
    for fmt in narrower:
        text, rounded = f"all options are rounded to {fmt.name}", partial(_all_rounded, fmt)
        yield Hypothesis(
            f"options-in-{fmt.name}", text, "conformance#the-error-bound", options=rounded
        )


def _misreadings(rule: Rule, option: Option, narrower: list[Format]) -> Iterator[Hypothesis]:
    name, default, off = option.name, option.default, option.off

    def misread(suffix: str, text: str, change: Callable[[float], float]) -> Hypothesis:
        return Hypothesis(
            f"{name.replace('_', '-')}-{suffix}",
            f"{name} {text}",
            option.clause,
            options=lambda values: {**values, name: change(values[name])},
        )

    if option.automatic:
        text = f"{name}=None is taken from the format of the first tensor, for all in its group"
        yield Hypothesis(f"{name}-of-first-format", text, option.clause, detour=_by_first_format)
    if off is not None:
        yield misread("ignored", "is ignored", lambda _: off)
    if option.is_flag:
        yield misread("inverted", "is inverted", lambda value: not value)
        return
    if option.is_count:
        yield misread("one-less", "is one too few", lambda value: value - 1)
        yield misread("one-more", "is one too many", lambda value: value + 1)
    if off is None:
        yield misread("dropped", "is left out, as if it were 0", lambda _: 0.0)
        yield misread("is-one", "is left out, as if it were 1", lambda _: 1.0)
    if default and name in rule.assumed:
        yield misread("ignored", f"stays at {default}", lambda _: default)
    if default and off == 0:
        text = f"= 0 is taken for not given, and becomes {default}"
        always = misread("zero-is-default", text, lambda value: value or default)
        yield always
        yield replace(always, options=None, detour=partial(_in_constructor, always))
    yield misread("sign", "has the wrong sign", lambda value: -value)
    yield misread("doubled", "counts twice", lambda value: 2 * value)
    yield misread("complement", f"is used as 1 - {name}", lambda value: value and 1 - value)
    for fmt in narrower:
        yield misread(f"in-{fmt.name}", f"is rounded to {fmt.name}", partial(_rounded, fmt))


def _rounded(fmt: Format, value: float) -> float:
    return float(narrowed(value, fmt))


def _all_rounded(fmt: Format, values: Values) -> Values:
    return {name: _rounded(fmt, value) for name, value in values.items()}


def _flipping_decay(values: Values) -> Values:
    return {**values, "weight_decay": -values["weight_decay"]} if values["maximize"] else values


def _sparing_vectors(position: Position, step: Step, index: int) -> Position:
    if position.case.params[index].values.ndim > 1:
        return position
    return position._replace(options=[{**each, "weight_decay": 0.0} for each in position.options])


def _in_constructor(
    misreading: Hypothesis, onward: Advance, position: Position, operation: Operation
) -> Position:
    is_built = operation is position.case.operations[0] or isinstance(operation, Resume)
    if is_built and misreading.options:
        position = position._replace(options=list(map(misreading.options, position.options)))
    return onward(position, operation)


def _by_first_format(onward: Advance, position: Position, operation: Operation) -> Position:
    options = [position.rule.resolved(each, position.case.fmt) for each in position.options]
    return onward(position._replace(options=options), operation)


def _losing_eps(onward: Advance, position: Position, step: Step) -> Position:
    least = position.params[0].contract.ar.fmt.smallest_subnormal / 2
    options: list[Values] = [
        {**each, "eps": each["eps"] * (each["eps"] > least)} for each in position.options
    ]
    after = onward(position._replace(options=options), step)._replace(options=position.options)
    if options == position.options:
        return after
    # The tail of a vector loop may compute more widely, and so be spared.
    unknown, results = Range(0.0, np.inf, True), {}
    for index, bounds in after.stepped.items():
        is_lost = np.isnan(bounds.param.value)
        results[index] = bounds._replace(param=ranges.select(is_lost, unknown, bounds.param))
    return with_results(after, results)
