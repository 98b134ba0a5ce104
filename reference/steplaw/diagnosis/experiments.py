"""Runs the subject on further cases, to put a cause to the test."""

from collections.abc import Iterable, Sequence

import numpy as np

from steplaw.bound.ranges import flat
from steplaw.cases.builder import Builder, Switches
from steplaw.cases.case import Case, Gradient, LaidOut, Run, Step
from steplaw.cases.checks import probes_of
from steplaw.cases.formats import under
from steplaw.cases.narrowing import within
from steplaw.cases.probes import CHECK as PROBES
from steplaw.cases.probes import in_format, redrawn
from steplaw.cases.ranks import reshaped_for
from steplaw.diagnosis.hypothesis import Explanation
from steplaw.diagnosis.traits import traits_of
from steplaw.judging.symptoms import FailedRun, Symptom
from steplaw.numbers.formats import FLOAT32, Format
from steplaw.rules.rule import Rule
from steplaw.running.subject import Subject, fit

LINE_CELLS, LINE_SLOPE = 64, 0.0137  # no format has a gap that the slope is a multiple of
SMOOTH_ORDER = 4  # differences of this order leave nothing of a smooth error


class Experiments:
    def __init__(self, rule: Rule, subject: Subject, may_run: bool) -> None:
        self._rule, self._subject, self._may_run = rule, subject, may_run
        self._runs: dict[Case, Run] = {}
        self._probes: dict[object, list[Case]] = {}
        self._rng = np.random.default_rng(0)

    @property
    def may_run(self) -> bool:
        return self._may_run and not self._subject.gave_up

    def run(self, cases: Iterable[Case]) -> list[Run]:
        """Those that the subject comes through."""
        cases = list(cases) if self.may_run else []
        self._runs |= {
            x.case: x for x in self._subject.runs(x for x in cases if x not in self._runs)
        }
        return [run for case in cases if (run := self._runs.get(case)) and run.trace.stop is None]

    def probes(self, like: Case, fmt: Format, on: Switches, seed: int) -> list[Case]:
        if (key := (like.precision, fmt, on, seed)) not in self._probes:
            self._probes[key] = self._fitted(probes_of(self._rule, fmt, seed, on), like)
        return self._probes[key]

    def redrawn(self, case: Case) -> Case:
        return redrawn(case, self._rng)

    def widened(self, failures: Sequence[FailedRun]) -> FailedRun | None:
        """One of these in float32, if the same error shows there, where it is seen sharply."""
        for failure in failures:
            if failure.case.format_of(failure.symptom.parameter).is_half:
                for run in self.run([in_format(failure.case, FLOAT32)]):
                    symptom = Explanation(self._rule).first_wrong(run)
                    if symptom and _errs_alike(run, failure.symptom):
                        return FailedRun(run.case, run.trace, symptom)
        return None

    @np.errstate(all="ignore")
    def errs_like_rounding(self, failure: FailedRun, known: Explanation) -> bool:
        """Along nearly equal cells, a wrong formula errs smoothly, and rounding does not."""
        like = failure.case
        if like.setting:
            return False
        b = Builder(self._rule, like.format_of(failure.symptom.parameter), 0, "")
        line = 1 + LINE_SLOPE * np.arange(LINE_CELLS)
        previous = b.cast(line / 3) if self._rule.takes_two_gradients else None
        steps = [Step((Gradient(b.cast(line * x), previous=previous),)) for x in (0.3, 0.7, 1.1)]
        options = b.realistic_options(traits_of(self._rule, like).switches)
        cases = (
            Case(options, (LaidOut(b.cast(line * start)),), tuple(steps), f"{PROBES.id}/line")
            for start in (0, 1)
        )
        for run in self.run(
            self._fitted((reshaped_for(self._rule, x, False) for x in cases), like)
        ):
            last = known.moments(run)[-1]
            for _, expected, seen, wrong in last.comparisons.get(0, ()):
                jumps = abs(np.diff(seen - expected.value, SMOOTH_ORDER))
                if (
                    wrong.any()
                    and np.mean(jumps > 2**SMOOTH_ORDER * np.max(expected.error)) > 1 / 4
                ):
                    return True
        return False

    def _fitted(self, cases: Iterable[Case], like: Case) -> list[Case]:
        """Under the contract that `like` has, as far as their format allows."""
        fitted = []
        for case in cases:
            is_wider = all(
                param.values.dtype != case.params[0].values.dtype for param in like.params
            )
            precision = in_format(like, case.fmt).precision if is_wider else like.precision
            if narrowed := within(self._rule, like.domain, under(precision, case)):
                fitted.append(fit(self._rule, narrowed, self._subject.offer))
        return list(filter(None, fitted))


def _errs_alike(run: Run, symptom: Symptom) -> bool:
    """Whether the cell is nearer to what the symptom has seen than to what it has expected."""
    if symptom.seen is None or symptom.expected is None or symptom.parameter is None:
        return False
    frame = run.trace.frames[symptom.operation + 1]
    state = frame.state[symptom.parameter] if frame.state else {}
    cell = flat(state.get(symptom.subject, frame.params[symptom.parameter]))[symptom.cell]
    if not np.isfinite([symptom.seen, symptom.expected]).all():
        return bool(np.isfinite(cell) == np.isfinite(symptom.seen))
    return bool(abs(cell - symptom.seen) < abs(cell - symptom.expected))
