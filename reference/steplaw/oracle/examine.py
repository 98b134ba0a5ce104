"""Runs a plan on a subject, and reports."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from steplaw.oracle.case import Case, Trace
from steplaw.oracle.cases import cases_of
from steplaw.oracle.diagnosis.causes import Sighting, Suspects, is_cheap
from steplaw.oracle.diagnosis.diagnose import Diagnosis, Doctor
from steplaw.oracle.errors import CheckError
from steplaw.oracle.judging import symptoms as kinds
from steplaw.oracle.judging.judge import Judgement, judge
from steplaw.oracle.judging.profiles import compare
from steplaw.oracle.plan import Plan
from steplaw.oracle.report.describe import as_text
from steplaw.oracle.report.deviations import excused
from steplaw.oracle.report.findings import advice_of, finding_of
from steplaw.oracle.report.report import Finding, Report
from steplaw.oracle.running.subject import Subject, fit, not_offered, require_acceptable, trace_of

Progress = Callable[[str], None]  # told the check that is running

MOST_WITNESSES = 400
MOST_SIGHTINGS = 2000  # of one kind in one check, so that a long search stays within memory
_ALSO_WITNESSES = ("accuracy/realistic", "edges/non-finite-data")
# Where values are wrong, these notes may be nothing but a faint trace of that.
_ECHOES = (kinds.ZERO_SIGN, kinds.FLUSHED, kinds.OTHER_NON_FINITE, kinds.RESUME_DIFFERS)


def examine(
    plan: Plan,
    subject: Subject,
    cases: Iterable[Case] | None = None,
    progress: Progress = lambda check: None,
) -> Report:
    """`cases`, if given, stand in for the plan's and are taken as they are."""
    run = Examination(plan, subject)
    for case in run.fitted(plan.cases()) if cases is None else cases:
        progress(case.check)
        run.take(case)
    progress("diagnosis")
    return run.report()


class Examination:
    def __init__(self, plan: Plan, subject: Subject) -> None:
        self._plan, self._rule, self._subject = plan, plan.rule, subject
        require_acceptable(plan.rule, subject.offer.fixed)
        self._offer, self._is_probed = subject.offer, not subject.takes_new_cases
        self._tested = Counter({check.id: 0 for check in plan.checks})
        self._has_stepped = False
        self._unsupported: dict[str, list[Case]] = {}
        self._sightings: list[Sighting] = []
        self._seen = Counter[tuple[str, kinds.Kind]]()
        self._witnesses: list[tuple[Case, Trace]] = []
        self._bits: list[tuple[Case, Trace]] = []
        self._state_shown: dict[str, bool] = {}

    def fitted(self, cases: Iterable[Case]) -> Iterator[Case]:
        return filter(None, (fit(self._rule, case, self._offer) for case in cases))

    def take(self, case: Case) -> None:
        trace = trace_of(self._subject, case)
        judgement = judge(self._rule, case, trace)
        if judgement.unsupported is not None and not self._is_probed:
            self._probe()
            for refitted in self.fitted([case]):
                self.take(refitted)
            return
        if case.level == "bits" and trace.stop is None:
            self._bits.append((case, trace))
            judgement = Judgement()
        self._record(case, trace, judgement)

    @property
    def share_passed(self) -> float:
        failed = {each.case.id for each in self._sightings if not each.symptom.kind.is_note}
        return 1 - len(failed) / self._tested.total() if self._has_stepped else 0.0

    def report(self) -> Report:
        plan, rule = self._plan, self._rule
        skipped = [c for cases in self._unsupported.values() for c in cases if c.level == "bits"]
        if len(skipped) >= len(self._bits):  # too few to name a profile by
            self._bits = []
        self._require_a_verdict()
        comparisons = [compare(rule, name, self._bits) for name in rule.profiles if self._bits]
        findings = self._findings()
        for each in comparisons:
            if each.profile == plan.profile and each.differences:
                finding = finding_of(rule, Diagnosis(each.differences[0], each.differences))
                findings.append(replace(finding, text=f"the bits are not those of {each.profile}"))
        if plan.strict:
            findings = [replace(each, severity="failure") for each in findings]
        nearest = min(comparisons, key=lambda each: each.differing_cells, default=None)
        report = Report(
            rule=rule.name,
            subject=as_text(self._subject.name),
            dtype=plan.fmt.name,
            seed=plan.seed,
            findings=tuple(findings),
            tested=dict(self._tested),
            not_tested=tuple(self._not_tested()),
            profiles=tuple(each.profile for each in comparisons if not each.differences),
            nearest_profile=nearest.profile if nearest and nearest.differences else None,
            first_differing_bits=nearest.first_difference if nearest else None,
        )
        report = excused(report, plan.deviations, plan.is_whole)
        if report.conforms and self._subject.gave_up:
            raise CheckError(f"not every case was run: {self._subject.gave_up}")
        return report

    def _record(self, case: Case, trace: Trace, judgement: Judgement) -> None:
        for name, is_shown in judgement.state_shown.items():
            self._state_shown[name] = is_shown or self._state_shown.get(name, False)
        if judgement.unsupported is not None:
            self._unsupported.setdefault(as_text(judgement.unsupported, 70), []).append(case)
        if judgement.unsupported is None or judgement.failures:
            self._tested[case.check] += 1
            self._has_stepped |= trace.stop is None or bool(judgement.failures)
        for symptom in judgement.symptoms:
            self._seen[case.check, symptom.kind] += 1
            if self._seen[case.check, symptom.kind] <= MOST_SIGHTINGS:
                self._sightings.append(Sighting(case, trace, symptom))
        if len(self._witnesses) < MOST_WITNESSES and self._can_witness(case, judgement):
            self._witnesses.append((case, trace))

    def _can_witness(self, case: Case, judgement: Judgement) -> bool:
        """Not where things underflow or overflow: a fault's model and a real one differ there."""
        is_right = all(each.kind not in kinds.VALUE_KINDS for each in judgement.symptoms)
        is_plain = case.dyadic or case.check in _ALSO_WITNESSES
        return is_right and is_plain and is_cheap(case)

    def _first_level(self) -> Iterator[Case]:
        plan = self._plan
        for check in self._rule.checks:
            if check.id.startswith("rule/"):
                yield from self.fitted(cases_of(self._rule, check, plan.fmt, plan.seed))

    def _probe(self) -> None:
        """Takes an option that is never supported out of the offer, so that other cases can run."""
        self._is_probed = True
        stops = [(case, self._subject.run(case).stop) for case in self._first_level()]
        supported = [case for case, stop in stops if not stop or stop.kind != "unsupported"]
        tried, works = ({n for c in cs for n in c.about} for cs in (dict(stops), supported))
        if supported:
            self._offer = replace(self._offer, options=self._offer.options - (tried - works))

    def _require_a_verdict(self) -> None:
        plan, why = self._plan, next(iter(self._unsupported), None)
        if not any(self._tested.values()) and plan.only and why is None:
            raise CheckError(f"no case that this subject can take matches {plan.only!r}")
        if not self._has_stepped and not (plan.only and any(self._tested.values())):
            raise CheckError("nothing could be tested" + (f": {why}" if why else ""))
        has_failed = any(not each.symptom.kind.is_note for each in self._sightings)
        if plan.profile and not self._bits and not has_failed:
            raise CheckError(
                f"too few cases of the bits level ran, so {plan.profile} was not compared"
            )

    def _findings(self) -> list[Finding]:
        rule, plan = self._rule, self._plan
        failures = [each for each in self._sightings if not each.symptom.kind.is_note]
        advisory = [each for each in failures if rule.check(each.case.check).advice]
        others = [each for each in self._sightings if each not in advisory]
        if any(each.symptom.kind is kinds.OVERWRITTEN for each in others):
            # Writing to a broadcast gradient goes wrong in many ways, and all have that one cause.
            others = [each for each in others if not _broadcasts(each.case)] or others
            advisory = [each for each in advisory if each.symptom.kind is not kinds.OVERWRITTEN]
        wrong = {each.case.check for each in others if each.symptom.kind in kinds.VALUE_KINDS}
        if wrong - {"behaviour/layouts"}:
            advisory = []
            others = [each for each in others if not _is_echo(each, wrong)]
        if wrong and plan.only and plan.shrinks and self._subject.takes_new_cases:
            runs = ((case, self._subject.run(case)) for case in self._first_level())
            self._witnesses += [r for r in runs if self._can_witness(r[0], judge(rule, *r))]
        doctor = Doctor(rule, self._subject, Suspects(rule, self._witnesses), plan.shrinks)
        advised = groupby(advisory, lambda each: each.case.check)
        return [
            *(finding_of(rule, each) for each in doctor.diagnose(others)),
            *(advice_of(rule, list(group)) for _, group in advised),
        ]

    def _not_tested(self) -> Iterator[str]:
        yield from not_offered(self._rule, self._offer)
        plan = self._plan
        if hidden := [name for name, is_shown in self._state_shown.items() if not is_shown]:
            yield f"state that state() does not show: {', '.join(hidden)}"
        if plan.quick:
            left_out = (check.id for check in self._rule.checks if check.heavy)
            yield f"left out of a quick run: {', '.join(left_out)}"
        if plan.only:
            yield f"everything but {as_text(plan.only)}"
        for why, cases in list(self._unsupported.items())[:4]:
            checks = list(dict.fromkeys(case.check for case in cases))
            where = checks[0] + (f" and {len(checks) - 1} more" if len(checks) > 1 else "")
            yield f"{len(cases)} unsupported in {where}: {why}"
        if rest := sum(map(len, list(self._unsupported.values())[4:])):
            yield f"{rest} more unsupported cases"


def _is_echo(sighting: Sighting, wrong_checks: set[str]) -> bool:
    kind = sighting.symptom.kind
    return kind in _ECHOES and (kind.is_note or sighting.case.check in wrong_checks)


def _broadcasts(case: Case) -> bool:
    return any(grad.layout == "broadcast" for grad in case.gradients())
