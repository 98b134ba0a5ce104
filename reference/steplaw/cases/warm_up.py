"""For a rule that changes its formula after some steps: other checks' cases again, after those."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

from steplaw.cases import accuracy, edges, exact, sequences, storage
from steplaw.cases.builder import Builder
from steplaw.cases.case import Case, Idle
from steplaw.cases.check import ACCURACY, BEHAVIOUR, Check

# Sources of cases, each with n for one case in n.
_Sample = dict[Callable[[Builder], Iterator[Case]], int]
_ORDINARY: _Sample = {exact.later_steps: 1, accuracy.from_zero: 3}
_OTHERS: _Sample = {
    accuracy.badly_scaled: 2,
    edges.zeros: 4,
    edges.one_realistic_option: 1,
    sequences.missing_gradients: 4,
    sequences.changed_options: 3,
    sequences.resume: 5,
    storage.layouts: 9,
}


def after_rest(case: Case, rest: int) -> Case:
    """Few cases would outlast a rest of several steps, so their first step is repeated."""
    if rest < 2 or not case.steps or isinstance(first := case.steps[0], Idle):
        return case
    at, operations = case.operations.index(first), case.operations
    return replace(case, operations=(*operations[:at], *[first] * rest, *operations[at:]))


def _after_warm_up(sample: _Sample, b: Builder) -> Iterator[Case]:
    for source, stride in sample.items():
        for case in islice(source(b), 0, None, stride):
            operations = (*case.steps[:1] * b.rule.uses.warm_up, *case.operations)
            label = f"{source.__name__.replace('_', '-')}.{case.id}"
            yield replace(case, id=label, operations=operations)


OF_ACCURACY = Check(
    ACCURACY,
    "after-warm-up",
    partial(_after_warm_up, _ORDINARY),
    "the-update",
    tells_rules_apart=True,
    is_ordinary=True,
)
OF_BEHAVIOUR = Check(BEHAVIOUR, "after-warm-up", partial(_after_warm_up, _OTHERS), "the-update")
