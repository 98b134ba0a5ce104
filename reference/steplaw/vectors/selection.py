"""Picks the oracle's cases that make good vectors, and cuts them down to a size worth storing."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from steplaw.bound.allowed import Allowed
from steplaw.cases import around, quantized, reductions, scaling, storage
from steplaw.cases.case import Case, Configure, Gradient, LaidOut, Operation, Resume, Step
from steplaw.cases.check import PRECISION
from steplaw.cases.plan import Plan
from steplaw.cases.probes import in_format
from steplaw.diagnosis.hypothesis import Explanation, Hypothesis
from steplaw.diagnosis.known import known_faults
from steplaw.diagnosis.known.counts import COUNTER_DIFFERS
from steplaw.diagnosis.traits import traits_of
from steplaw.numbers.arrays import Array
from steplaw.numbers.formats import FLOAT64
from steplaw.numbers.precision import UNDECLARED
from steplaw.rules.rule import Rule
from steplaw.running.subject import is_refused
from steplaw.vectors.expectations import allowed_after_steps

FEW_CELLS = 6  # of each parameter of a case that is cut down
MOST_RESULTS = 450  # cells times steps, in one vector
SAMPLE = 4  # cases of each check beyond the rule level
_NOT_IN_A_FILE = {
    check.id
    for check in (*storage.CHECKS, *scaling.CHECKS, *around.CHECKS, *reductions.OF_LONG_SUMS)
}


@dataclass(frozen=True, eq=False)
class Vector:
    rule: Rule
    case: Case
    allowed: list[list[Allowed]]  # for each step, for each parameter

    @classmethod
    def of(cls, rule: Rule, case: Case) -> "Vector":
        return cls(rule, case, list(allowed_after_steps(Explanation(rule), case)))

    def catches(self, variants: list[Hypothesis]) -> bool:
        """Whether every evaluation of every variant of a fault fails here."""
        return all(map(self._catches, variants))

    def _catches(self, fault: Hypothesis) -> bool:
        if fault.shows_in and fault.shows_in not in traits_of(self.rule, self.case).marks:
            return False
        faulty, fmt = Explanation(self.rule, (fault,)), self.case.fmt
        if fault.options and all(faulty.options(x, fmt) == x for x in self.case.all_options()):
            return False  # known without following the case, which is where the time goes
        steps = zip(self.allowed, allowed_after_steps(faulty, self.case), strict=True)
        return any(any(map(Allowed.excludes, right, wrong)) for right, wrong in steps)


def catchable_faults(plan: Plan) -> dict[str, list[Hypothesis]]:
    """The variants of each, by its id. A vague fault allows the right result too."""
    faults: dict[str, list[Hypothesis]] = {}
    for fault in known_faults(plan.rule, plan.precision.arithmetic or plan.fmt):
        # A file has no groups, no scaled loss and no counters.
        is_absent = fault.shows_in in ("groups", "scaler") or fault.id == COUNTER_DIFFERS
        if not (fault.is_legal or fault.coarser or is_absent):
            faults.setdefault(fault.id, []).append(fault)
    return faults


def flagged(plan: Plan) -> list[tuple[Vector, list[str]]]:
    """A sample of the candidates, and for each fault that it misses the first that catches it."""
    faults = catchable_faults(plan)
    vectors, sample = candidates(plan)
    flags: dict[Vector, list[str]] = {}
    missed = set(faults)
    for vector in sorted(vectors, key=lambda each: each not in sample):
        if vector in sample or any(vector.catches(faults[id]) for id in missed):
            flags[vector] = [id for id, variants in faults.items() if vector.catches(variants)]
            missed -= set(flags[vector])
    return [(vector, flags[vector]) for vector in vectors if vector in flags]


def candidates(plan: Plan) -> tuple[list[Vector], set[Vector]]:
    """All in the oracle's order, and the sample of them that is taken whatever it catches."""
    vectors: list[Vector] = []
    sample: set[Vector] = set()
    rule = plan.rule
    for check in plan.checks:
        # A note is no reason to fail.
        if check.heavy or check.advice or check.id in _NOT_IN_A_FILE:
            continue
        if check.level is PRECISION and not plan.precision:
            continue
        cases = [case for case in plan.cases([check]) if _is_fair(rule, case)]
        # Whole cases reach a kernel's vector blocks and their tails, and tell profiles apart.
        whole = cases if check.level.compares_bits else cases[-1:]
        uncut = cases if rule.uses.shapes or rule.ranks else list(filter(_is_small, whole))
        sized = (case if case in uncut else _cut_down(case) for case in cases)
        small = [Vector.of(rule, case) for case in sized if _is_small(case)]
        if check is quantized.CHECK:  # its cases cannot be cut down, so one must do
            small = [Vector.of(rule, cases[0])]
        # By a hash, since every n-th case would keep missing the same option or value.
        shuffled = sorted(small, key=lambda vector: zlib.crc32(vector.case.id.encode()))
        sample.update(shuffled if check.level.is_baseline else shuffled[:SAMPLE])
        sample.update(vector for vector in small if vector.case in whole)
        vectors += small
    return vectors, sample


def _is_fair(rule: Rule, case: Case) -> bool:
    """Every right implementation has an answer, and no legal variation has another."""
    if is_refused(rule, case) or {*map(type, case.operations)} - {Step, Configure, Resume}:
        return False
    return not any(
        _differs(rule, case, fault) for fault in known_faults(rule, case.fmt) if fault.is_legal
    )


def _differs(rule: Rule, case: Case, variation: Hypothesis) -> bool:
    """In float64, so that a narrow format's wide bound does not hide the difference."""
    wide = replace(in_format(case, FLOAT64), precision=UNDECLARED)
    usual, varied = (Explanation(rule, each).positions(wide) for each in ((), (variation,)))
    for one, other in zip(usual, varied, strict=True):
        pairs = ((a.cells, b.cells) for a, b in zip(one.params, other.params, strict=True))
        if any((abs(a.value - b.value) > a.error + b.error).any() for a, b in pairs):
            return True
    return False


def _is_small(case: Case) -> bool:
    return len(case.steps) * sum(param.values.size for param in case.params) <= MOST_RESULTS


def _cut_down(case: Case) -> Case:
    if case.setting or any(step.sparse for step in case.steps):  # these refer to cells by index
        return case
    params = tuple(LaidOut(_few(param.values)) for param in case.params)
    return replace(case, params=params, operations=tuple(_with_few_cells(case)))


def _with_few_cells(case: Case) -> Iterator[Operation]:
    def cut(grad: Gradient) -> Gradient:
        previous = None if grad.previous is None else _few(grad.previous)
        return Gradient(_few(grad.values), previous=previous)

    for each in case.operations:
        yield Step(tuple(g and cut(g) for g in each.grads)) if isinstance(each, Step) else each


def _few(values: Array) -> Array:
    if values.size <= FEW_CELLS:
        return values
    return values.reshape(-1)[np.arange(FEW_CELLS) * (values.size - 1) // (FEW_CELLS - 1)]
