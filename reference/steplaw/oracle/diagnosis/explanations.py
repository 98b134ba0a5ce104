"""Explanations that no list holds: two faults at once, a scaled move, and an edited rule."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from inspect import unwrap
from pathlib import Path
from typing import Any

import numpy as np

from steplaw.numbers.enclosure import Enclosure, EnclosureArithmetic
from steplaw.oracle.diagnosis.mutants import Mutant, mutants_of
from steplaw.oracle.judging.model import model_of
from steplaw.oracle.judging.ranges import flat
from steplaw.oracle.judging.symptoms import FailedRun
from steplaw.oracle.rule import Cell, CheckedRule, Fault, Update, update_of
from steplaw.rules.rule import Stepped


def combined(rule: CheckedRule, first: Fault, second: Fault) -> Fault | None:
    """Both at once, under the second's name; or None, if they replace the same part of the rule."""
    if first.apply and second.apply:
        return None
    update = first.update or second.update
    if second.wraps:
        update = second.wraps(first.update or rule.update)
    elif first.update and second.update:
        if not first.wraps:
            return None
        update = first.wraps(second.update)
    return replace(
        second,
        update=update,
        includes=first,
        wraps=None if first.update else second.wraps,
        choices={**first.choices, **second.choices},
        apply=first.apply or second.apply,
        options=lambda values: second.options(first.options(values)),
        totalled=lambda grad: second.totalled(first.totalled(grad)),
    )


@cache
def edits_of(rule: CheckedRule, simple: bool) -> list[Fault]:
    step = unwrap(rule.step)

    def is_editable(function: Any) -> bool:
        folders = (Path(each.__code__.co_filename).parent for each in (function, step))
        return len(set(folders)) == 1

    def as_fault(mutant: Mutant) -> Fault:
        text = f"it computes `{mutant.wrong}` where the rule has `{mutant.right}`"
        update = update_of(mutant.function, rule.takes_two_gradients)
        return Fault("formula-differs", text, "the-update", update)

    options = [option.name for option in rule.options if not option.is_flag]
    return list(map(as_fault, mutants_of(step, is_editable, options, simple)))


def scaled_moves(rule: CheckedRule, failures: Sequence[FailedRun]) -> Iterator[Fault]:
    """The factor is measured where the bound is narrowest, and tried with ever more digits."""
    factor, uncertainty = _measured_factor(rule, failures)
    if not math.isfinite(factor) or factor == 0:
        return
    roundings = (float(f"{factor:.{digits}g}") for digits in range(1, 17))
    for each in list(dict.fromkeys(r for r in roundings if abs(r - factor) <= uncertainty))[:3]:
        size = "too large" if abs(each) > 1 else "the right size"
        text = f"every move is {abs(each):.15g} times {size}"
        if each < 0:
            text = (
                "every move goes the wrong way" if each == -1 else f"{text}, and goes the wrong way"
            )
        for wraps in (partial(_scaling, each, spares) for spares in (False, True)):
            yield Fault("move-scaled", text, "the-update", wraps(rule.update), wraps)


def _scaling(factor: float, spares_decay: bool, update: Update) -> Update:
    def step(ar: EnclosureArithmetic, o: Any, c: Cell) -> Stepped[Enclosure]:
        start = update(ar, o, replace(c, g=ar.zero, state={})).param if spares_decay else c.p
        stepped = update(ar, o, c)
        end, scale = stepped.param, ar.scalar(factor)
        # The subject has no subtraction to round, so only the move's own error is scaled.
        scaled = replace(end, value=start.value + factor * (end.value - start.value))
        widened = scaled * replace(scale, value=1.0, magnitude=max(abs(factor), 1), tally=None)
        inherited = widened.inherited * max(abs(factor), 1) + start.inherited * abs(1 - factor)
        return replace(stepped, param=replace(widened, inherited=inherited, grain=0.0))

    return step


@np.errstate(all="ignore")
def _measured_factor(rule: CheckedRule, failures: Sequence[FailedRun]) -> tuple[float, float]:
    """The median ratio of first moves to the right ones, and how far the ratios spread."""
    best: tuple[float, Any] = math.inf, [math.nan]
    for run in failures:
        if run.symptom.operation != 0 or run.symptom.parameter is None:
            continue
        model, index = model_of(rule, run.case), run.symptom.parameter
        model.follow(run.case.operations[0])
        start, seen = (flat(frame.params[index]) for frame in run.trace.frames[:2])
        right = model.params[index].value
        shares = (abs(start) + abs(right)) / abs(right - start)
        if (precise := shares < 2 * np.fmin.reduce(shares, initial=np.inf)).any():
            ratios = ((seen - start) / (right - start))[precise]
            best = min(best, (float(np.median(shares[precise])), ratios), key=lambda b: b[0])
    share, ratios = best
    factor = float(np.median(ratios))
    rounding = 2 * failures[0].case.fmt.unit_roundoff * share * abs(factor)
    return factor, rounding + float(np.max(abs(np.subtract(ratios, factor))))
