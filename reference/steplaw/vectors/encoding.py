"""A vector as JSON data. schema.json describes every field."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from steplaw.bound.allowed import Allowed
from steplaw.cases.case import Case, Configure, Resume, Step, Stop, Trace, Values
from steplaw.cases.checks import check_of
from steplaw.judging.judge import judge
from steplaw.numbers.arrays import dtype_of, format_of
from steplaw.numbers.formats import FLOAT64, Format
from steplaw.rules.rule import Rule
from steplaw.running.drive import reference_driver
from steplaw.vectors.selection import Vector


def encoded(vector: Vector, flags: list[str]) -> dict[str, object]:
    rule, case = vector.rule, vector.case
    formats = list(map(case.format_of, range(len(case.params))))
    refusal = judge(rule, case, Trace([], Stop("refused", "")))
    return {
        "id": case.id,
        "needs": list(_needs(rule, case)),
        "may_refuse": not refusal.failures,
        "options": _options(case.options),
        "shapes": [list(param.values.shape) for param in case.params],
        **({"formats": [each.name for each in formats]} if len(set(formats)) > 1 else {}),
        "params": [_own_bits(param.values) for param in case.params],
        **_setting(case.setting, case.fmt),
        "operations": list(_operations(vector)),
        **({"profiles": _profiles(rule, case)} if check_of(rule, case).level.compares_bits else {}),
        "flags": flags,
    }


def _bits(values: object, fmt: Format) -> list[str]:
    """Flat. Processors differ in the NaN that they make, so every NaN is written as one."""
    cells = np.array(values, dtype_of(fmt)).reshape(-1)
    cells[np.isnan(cells)] = np.nan
    return [f"{each:0{2 * cells.itemsize}x}" for each in cells.view(f"u{cells.itemsize}").tolist()]


def _own_bits(values: Any) -> list[str]:
    return _bits(values, format_of(values.dtype))


def _options(values: Values) -> dict[str, str | bool]:
    return {n: v if isinstance(v, bool) else _bits(v, FLOAT64)[0] for n, v in values.items()}


def _setting(setting: Mapping[str, object], fmt: Format) -> dict[str, object]:
    return {n: _bits(v, fmt) if isinstance(v, np.ndarray) else v for n, v in setting.items()}


def _needs(rule: Rule, case: Case) -> Iterator[str]:
    for option in rule.options:
        if any(
            values[option.name] != rule.assumed.get(option.name) for values in case.all_options()
        ):
            yield option.name
    abilities = {
        "configure": any(isinstance(each, Configure) for each in case.operations),
        "resume": any(isinstance(each, Resume) for each in case.operations),
        "missing": not case.setting and not all(all(step.grads) for step in case.steps),
        "sparse": any(step.sparse for step in case.steps),
    }
    yield from (name for name, is_needed in abilities.items() if is_needed)


def _operations(vector: Vector) -> Iterator[dict[str, object]]:
    case, allowed = vector.case, iter(vector.allowed)
    for operation in case.operations:
        match operation:
            case Step():
                given = {} if case.setting else _gradients(vector.rule, operation)
                expect = [
                    list(_expectations(a, case.format_of(i))) for i, a in enumerate(next(allowed))
                ]
                yield {"op": "step", **given, "expect": expect}
            case Configure(changes):
                yield {"op": "configure", "options": _options(changes)}
            case Resume(setting):
                yield {"op": "resume", **_setting(setting, case.fmt)}


def _gradients(rule: Rule, step: Step) -> dict[str, object]:
    given: dict[str, object] = {"grads": [g and _own_bits(g.values) for g in step.grads]}
    if rule.takes_two_gradients:
        given["previous"] = [g and _own_bits(g.previous) for g in step.grads]
    if step.sparse:
        given["rows"] = [g and np.ravel(np.asarray(g.rows)).tolist() for g in step.grads]
    return given


def _expectations(allowed: Allowed, fmt: Format) -> Iterator[str]:
    lows, highs = _bits(allowed.low, fmt), _bits(allowed.high, fmt)
    for cell, (low, high) in enumerate(zip(lows, highs, strict=True)):
        choices = {
            low: allowed.low[cell] == allowed.high[cell],
            f"{low}..{high}": allowed.low[cell] < allowed.high[cell],
            "inf": allowed.plus_inf[cell],
            "-inf": allowed.minus_inf[cell],
            "nan": allowed.nan[cell],
        }
        yield "|".join(choice for choice, is_allowed in choices.items() if is_allowed)


def _profiles(rule: Rule, case: Case) -> dict[str, list[list[str]]]:
    def final_bits(profile: str) -> list[list[str]]:
        trace = reference_driver(rule, profile).run(case)
        return list(map(_own_bits, trace.frames[len(case.operations)].params))

    return {profile: final_bits(profile) for profile in rule.profile_names}
