"""A count that is off: where the step uses it, where the state shows it, or in both."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from steplaw.bound.ranges import exactly
from steplaw.cases.case import Operation
from steplaw.cases.following import Advance
from steplaw.cases.position import Position
from steplaw.diagnosis.hypothesis import Hypothesis
from steplaw.rules.rule import Rule
from steplaw.rules.step import Step

COUNTER_DIFFERS = "counter-differs"


class Miscount(NamedTuple):
    id: str
    text: str
    shown: str  # what is said of a counter that only shows it
    of: Callable[[int], int]


MISCOUNTS = (
    Miscount(
        "counts-from-zero",
        "steps are counted from 0, not from 1",
        "is one too low",
        lambda t: t - 1,
    ),
    Miscount(
        "counts-from-two", "the step count is one too high", "is one too high", lambda t: t + 1
    ),
    Miscount("count-stuck", "the step count never advances", "stays at 1", lambda t: 1),
    Miscount("count-stuck", "the step count stays at 0", "stays at 0", lambda t: 0),
    Miscount("count-doubled", "each step is counted twice", "counts twice", lambda t: 2 * t),
    Miscount("count-sign", "the step count has the wrong sign", "counts down", lambda t: -t),
)


def of_count(rule: Rule) -> Iterator[Hypothesis]:
    clause = {"adam": "bias-correction", "adagrad": "rate-decay"}.get(rule.family, "the-update")
    used = MISCOUNTS if rule.uses.count else ()
    for each in used:
        yield Hypothesis(each.id, each.text, clause, around_step=partial(_counting, each))
    for name in rule.counters:
        for each in used:
            counting, showing = partial(_counting, each), partial(_showing, name, each)
            yield Hypothesis(each.id, each.text, clause, around_step=counting, detour=showing)
        for each in MISCOUNTS:
            text = f"the counter {name} in its state {each.shown}"
            yield Hypothesis(COUNTER_DIFFERS, text, "state", detour=partial(_showing, name, each))


def _counting(miscount: Miscount, step: Step) -> Step:
    return lambda ar, o, p, g, state, t, *second: step(ar, o, p, g, state, miscount.of(t), *second)


def _showing(
    name: str, miscount: Miscount, onward: Advance, position: Position, operation: Operation
) -> Position:
    after, stepped = onward(position, operation), {}
    for index, bounds in after.stepped.items():
        shown = exactly(miscount.of(after.counters_of(index)[name]))
        stepped[index] = bounds._replace(state={**bounds.state, name: shown})
    return after._replace(stepped=stepped)
