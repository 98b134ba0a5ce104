"""What sets a case apart. The traits that survive shrinking are the ones that a failure needs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from steplaw.oracle.case import AddGroup, Case, Configure, Resume, Save
from steplaw.oracle.judging.ranges import flat
from steplaw.oracle.rule import CheckedRule, Fault

# A failure that needs one of these has its cause there, whatever the details.
CAUSES = {
    "huge": Fault(
        "huge-size-wrong",
        "it goes wrong only on 2^31 cells or more, as when a size or an index has 32 bits",
        "conformance#shapes-and-sizes",
    ),
    "layout": Fault(
        "strides-ignored", "an array's strides or alignment are ignored", "conformance#layouts"
    ),
    "reuse": Fault(
        "gradient-aliased",
        "a gradient's storage is relied on after its step, as when the state aliases the gradient",
        "conformance#memory",
    ),
    "skip": Fault(
        "skipped-step-leaves-trace",
        "a step that is skipped for found_inf leaves a trace",
        "precision#loss-scaling",
    ),
    "scale": Fault(
        "grad-scale-wrong",
        "a step on scaled gradients is not the step on unscaled ones",
        "precision#loss-scaling",
    ),
    "resume": Fault(
        "resume-wrong", "the state is not what it was before save and load", "conformance#resuming"
    ),
    "save": Fault("save-changes-state", "saving changes the state", "conformance#resuming"),
    "groups": Fault(
        "groups-wrong", "parameter groups are mishandled", "conformance#parameter-groups"
    ),
    "sparse": Fault("sparse-wrong", "sparse gradients are mishandled", "sparse-rows"),
    "change": Fault(
        "change-wrong",
        "an option that changes between steps is mishandled",
        "conformance#changing-options",
    ),
    "gap": Fault(
        "missing-wrong",
        "a step on which a parameter has no gradient is mishandled",
        "conformance#missing-gradients",
    ),
    "empty": Fault(
        "empty-wrong",
        "an empty tensor in the list spoils the step of the others",
        "conformance#shapes-and-sizes",
    ),
    "long": Fault(
        "long-run-wrong",
        "it goes wrong only after many steps, as with a narrow counter",
        "conformance#long-runs",
    ),
    "zero": Fault(
        "zero-gradient-wrong",
        "a gradient of zero is mishandled, as when it is taken for a missing one",
        "conformance#missing-gradients",
    ),
    "large": Fault(
        "large-values-wrong",
        "it goes wrong only on large values, as with clipping or a narrow intermediate",
        "conformance#the-error-bound",
    ),
    "tiny": Fault(
        "tiny-values-wrong",
        "it goes wrong only on tiny values, as with a threshold or a stray epsilon",
        "conformance#the-error-bound",
    ),
}
AMONG_CELLS = Fault(
    "position-wrong",
    "a cell that is right alone is wrong in a larger tensor, as with a wrong index, block or tail",
    "conformance#shapes-and-sizes",
)
AMONG_PARAMETERS = Fault(
    "list-wrong",
    "a parameter that is right alone is wrong in a list of several",
    "conformance#shapes-and-sizes",
)
UNMODELLED = ("layout", "reuse")  # a known fault that fits such a failure does so by chance
# An edit of the step would have shown without these.
OF_STRUCTURE = frozenset(
    {"groups", "resume", "save", "sparse", "change", "gap", "empty", "non-finite", "skip", "scale"}
)
MANY_STEPS, MANY_PARAMETERS = 100, 16
USUAL_SIZES = (2.0**-10, 16.0)


@dataclass(frozen=True)
class Traits:
    switches: tuple[str, ...]
    marks: frozenset[str]
    extents: tuple[int, ...]  # steps, parameters, cells

    def covers(self, other: "Traits") -> bool:
        """Whether the other has nothing that this lacks, whatever its size."""
        return set(other.switches) <= set(self.switches) and other.marks <= self.marks

    def within(self, other: "Traits") -> bool:
        as_large = all(a <= b for a, b in zip(self.extents, other.extents, strict=True))
        return as_large and other.covers(self)

    def also_in(self, other: "Traits") -> "Traits":
        """Without the marks that only shrinking has brought in, as it brings in zeros."""
        return replace(self, marks=self.marks & other.marks)

    def cause(self, passed: Iterable["Traits"]) -> Fault | None:
        """The first mark without which a run with the same options has passed."""
        if self.extents[1] > MANY_PARAMETERS:
            return None  # whatever else is in so long a list may only have outlasted the shrinking
        # Among many cells, or beside an inf, some value is extreme by chance.
        is_isolated = self.extents[-1] <= 2 and "non-finite" not in self.marks
        marks = self.marks if is_isolated else self.marks - {"large", "tiny"}
        alike = [each for each in passed if set(self.switches) <= set(each.switches)]
        needed = {mark for mark in marks if any(mark not in each.marks for each in alike)}
        return next((cause for mark, cause in CAUSES.items() if mark in needed), None)


_KNOWN: "WeakKeyDictionary[Case, Traits]" = WeakKeyDictionary()


def traits_of(rule: CheckedRule, case: Case) -> Traits:
    if case not in _KNOWN:
        _KNOWN[case] = _traits(rule, case)
    return _KNOWN[case]


def _traits(rule: CheckedRule, case: Case) -> Traits:
    operations = {type(each) for each in case.operations}
    steps = case.steps_through(len(case.operations))
    arrays = {id(each): each for each in case.arrays()}.values()
    sizes = abs(np.concatenate(list(map(flat, arrays))))
    # Where cells are coupled, zeros among others only shape a sum.
    is_nonzero = np.any if rule.needs.couples_cells else np.all
    marks = {
        "huge": case.huge_size > 0,
        "layout": any(each.layout != "contiguous" for each in (*case.params, *case.gradients())),
        "reuse": case.reuses_gradients,
        "skip": any(step.found_inf for step in case.steps),
        "scale": any(step.grad_scale for step in case.steps),
        "groups": AddGroup in operations,
        "resume": Resume in operations,
        "save": Save in operations,
        "sparse": any(step.sparse for step in case.steps),
        "change": Configure in operations,
        "gap": not case.setting and not all(all(step.grads) for step in case.steps),
        "long": steps > MANY_STEPS,
        "non-finite": not np.isfinite(sizes).all(),
        "large": (sizes > USUAL_SIZES[1]).any(),
        "tiny": ((sizes > 0) & (sizes < USUAL_SIZES[0])).any(),
        "zero": any(grad.values.size and not is_nonzero(grad.values) for grad in case.gradients()),
        "empty": any(not param.values.size for param in case.params),
    }
    switches = [
        option.name
        for option in rule.options
        if option.off is not None and any(o[option.name] != option.off for o in case.all_options())
    ]
    cells = max(param.values.size for param in case.params) // case.tile
    present = frozenset(mark for mark, is_present in marks.items() if is_present)
    return Traits(tuple(switches), present, (steps, len(case.params), cells))
