"""What sets a case apart. The traits that survive shrinking are the ones that a failure needs."""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from steplaw.bound.ranges import flat
from steplaw.cases import probes
from steplaw.cases.case import AddGroup, Case, Configure, Resume, Save
from steplaw.cases.checks import check_of
from steplaw.rules.rule import Rule

OF_VALUES = frozenset({"zero", "large", "tiny"})  # the other marks are of what happens in a case
OF_FORMULA = OF_VALUES | {"change", "gap", "long"}  # a slip in a formula may need these to show
MANY_STEPS = 100
MOST_COST = 1000  # of a case that hypotheses are tried on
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

    @property
    def features(self) -> frozenset[str]:
        """What it has apart from its values and its size."""
        return frozenset(self.switches) | self.marks - OF_VALUES

    @property
    def plainness(self) -> tuple[int, ...]:
        """A sort key."""
        return len(self.marks - OF_VALUES), len(self.switches), len(self.marks)


def is_ordinary(rule: Rule, case: Case) -> bool:
    """Not where things underflow or overflow: a hypothesis and a real fault differ there."""
    return (case.dyadic or check_of(rule, case).is_ordinary) and case.cost < MOST_COST


_KNOWN: "WeakKeyDictionary[Case, Traits]" = WeakKeyDictionary()


def traits_of(rule: Rule, case: Case) -> Traits:
    if case not in _KNOWN:
        _KNOWN[case] = _traits(rule, case)
    return _KNOWN[case]


def _traits(rule: Rule, case: Case) -> Traits:
    operations = {type(each) for each in case.operations}
    steps = case.steps_through(len(case.operations))
    arrays = {id(each): each for each in case.arrays()}.values()
    sizes = abs(np.concatenate(list(map(flat, arrays))))
    # Where cells are coupled, zeros among others only shape a sum.
    is_nonzero = np.any if rule.uses.couples_cells else np.all
    marks = {
        "huge": case.huge_size > 0,
        "layout": any(each.layout != "contiguous" for each in (*case.params, *case.gradients())),
        "reuse": case.reuses_gradients,
        "neighbour": case.neighbour is not None,
        "overwrite": case.overwrites,
        "skip": any(step.found_inf for step in case.steps),
        "scaler": any(step.scaling for step in case.steps),
        "scale": any(step.grad_scale for step in case.steps),
        "groups": AddGroup in operations,
        "resume": Resume in operations,
        "save": Save in operations,
        "sparse": any(step.sparse for step in case.steps),
        "change": Configure in operations,
        "gap": not case.setting and not all(all(step.grads) for step in case.steps),
        "long": steps > MANY_STEPS,
        "non-finite": not np.isfinite(sizes).all(),
        "large": ((sizes > USUAL_SIZES[1]) & np.isfinite(sizes)).any(),
        "tiny": ((sizes > 0) & (sizes < USUAL_SIZES[0])).any(),
        "zero": any(grad.values.size and not is_nonzero(grad.values) for grad in case.gradients()),
        "empty": any(not param.values.size for param in case.params),
    }
    switches = [
        option.name
        for option in rule.options
        if option.off is not None and any(o[option.name] != option.off for o in case.all_options())
    ]
    cells = max(param.values.size for param in case.params) // case.domain.cells
    present = frozenset(mark for mark, is_present in marks.items() if is_present)
    if case.check == probes.CHECK.id:  # they are made to stand for plain values
        present -= OF_VALUES
    return Traits(tuple(switches), present, (steps, len(case.params), cells))
