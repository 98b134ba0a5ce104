"""What sets a case apart. The traits that survive shrinking are the ones that a failure needs."""

from dataclasses import dataclass

import numpy as np

from steplaw.oracle.case import Case, Configure, Resume, Save
from steplaw.oracle.judging.model import flat
from steplaw.oracle.rule import Fault, Rule

# A failure that needs one of these has its cause there, whatever the details.
CAUSES = {
    "layout": Fault(
        "strides-ignored", "an array's strides or alignment are ignored", "conformance#layouts"
    ),
    "reuse": Fault(
        "gradient-aliased",
        "a gradient's storage is relied on after its step, as when the state aliases the gradient",
        "conformance#memory",
    ),
    "resume": Fault(
        "resume-wrong", "the state is not what it was before save and load", "conformance#resuming"
    ),
    "save": Fault("save-changes-state", "saving changes the state", "conformance#resuming"),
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
    "long": Fault(
        "long-run-wrong",
        "it goes wrong only after many steps, as with a narrow counter",
        "conformance#long-runs",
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
UNMODELLED = ("layout", "reuse")  # a known fault that fits such a failure does so by chance
MANY_STEPS = 100
USUAL_SIZES = (2.0**-10, 16.0)


@dataclass(frozen=True)
class Traits:
    switches: tuple[str, ...]
    marks: frozenset[str]
    extents: tuple[int, ...]  # steps, parameters, cells

    def within(self, other: "Traits") -> bool:
        as_large = all(a <= b for a, b in zip(self.extents, other.extents, strict=True))
        return as_large and set(self.switches) <= set(other.switches) and self.marks <= other.marks

    @property
    def cause(self) -> Fault | None:
        # Among many cells, or beside an inf, some value is extreme by chance.
        is_isolated = self.extents[-1] <= 2 and "non-finite" not in self.marks
        marks = self.marks if is_isolated else self.marks - {"large", "tiny"}
        return next((cause for mark, cause in CAUSES.items() if mark in marks), None)


def traits_of(rule: Rule, case: Case) -> Traits:
    operations = {type(each) for each in case.operations}
    steps = case.steps_through(len(case.operations))
    sizes = abs(np.concatenate([flat(each) for each in case.arrays()]))
    marks = {
        "layout": any(each.layout != "contiguous" for each in (*case.params, *case.gradients())),
        "reuse": case.reuses_gradients,
        "resume": Resume in operations,
        "save": Save in operations,
        "sparse": any(step.sparse for step in case.steps),
        "change": Configure in operations,
        "gap": not case.setting and not all(all(step.grads) for step in case.steps),
        "long": steps > MANY_STEPS,
        "non-finite": not np.isfinite(sizes).all(),
        "large": (sizes > USUAL_SIZES[1]).any(),
        "tiny": ((sizes > 0) & (sizes < USUAL_SIZES[0])).any(),
        "empty": any(not param.values.size for param in case.params),
    }
    switches = [
        option.name
        for option in rule.options
        if option.off is not None and any(o[option.name] != option.off for o in case.all_options())
    ]
    cells = max(param.values.size for param in case.params)
    present = frozenset(mark for mark, is_present in marks.items() if is_present)
    return Traits(tuple(switches), present, (steps, len(case.params), cells))
