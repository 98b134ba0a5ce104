"""Runs a plan on a subject, and reports."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from steplaw.cases.case import Case, Run
from steplaw.cases.check import PRECISION
from steplaw.cases.checks import check_of
from steplaw.cases.plan import Plan
from steplaw.diagnosis.apparent import apparent_contract
from steplaw.diagnosis.diagnose import Diagnoser, Diagnosis
from steplaw.diagnosis.dialects import namings
from steplaw.diagnosis.side_effects import rounds_at_random, without_side_effects
from steplaw.diagnosis.traits import MOST_COST
from steplaw.errors import CheckError
from steplaw.examining import no_verdict
from steplaw.examining.outside import flag_against
from steplaw.examining.refusals import Refusals
from steplaw.judging import symptoms as kinds
from steplaw.judging.evidence import Evidence, rounded_up
from steplaw.judging.judge import Judgement, judge
from steplaw.judging.profiles import differences, matching_profiles, nearest_profile
from steplaw.report import describe
from steplaw.report.describe import as_text
from steplaw.report.deviations import Deviation, excused
from steplaw.report.findings import advice_of, contract_note, defaults_note, finding_of
from steplaw.report.report import Finding, Report
from steplaw.report.untested import not_tested, reasons_by_check
from steplaw.running.huge import require_memory
from steplaw.running.subject import Offer, Subject, fit, require_acceptable

Progress = Callable[[str], None]  # told the check that is running

MOST_PASSED_KEPT = 1000


class NoEvidenceError(CheckError):
    """No case has failed, but a wrong step could have passed too."""

    def __init__(self, why: str, report: Report | None = None) -> None:
        super().__init__(why)
        self.report = report


def examine(
    plan: Plan,
    subject: Subject,
    cases: Iterable[Case] | None = None,
    progress: Progress = lambda check: None,
    deviations: Iterable[Deviation] = (),
) -> Report:
    """`cases`, if given, stand in for the plan's and are taken as they are."""
    examination = Examination(plan, subject)
    if cases is None:
        examination = examination.through(plan.cases, progress)
    else:
        examination.take(cases, progress)
    progress("diagnosis")
    report = excused(examination.report(), deviations, plan.is_whole)
    if report.conforms:
        try:
            examination.require_evidence()
        except CheckError as error:
            raise NoEvidenceError(str(error), report) from None
    return report


class Examination:
    def __init__(self, plan: Plan, subject: Subject, offer: Offer | None = None) -> None:
        require_acceptable(plan.rule, subject.offer.fixed)
        self._plan, self._rule, self._subject = plan, plan.rule, subject
        self.offer = offer or subject.offer
        self.evidence = Evidence(plan)
        self.diagnoses: list[Diagnosis] = []  # once it has reported
        self._refusals = Refusals(plan.rule, subject)
        self._passed: list[Run] = []
        self._bits: list[Run] = []
        self._ran_baseline: list[Run] = []
        for case in plan.cases([check for check in plan.checks if check.huge]):
            require_memory(case, len(plan.rule.cell_state))

    def through(
        self, cases: Callable[[], Iterable[Case]], progress: Progress = lambda check: None
    ) -> "Examination":
        """If an option is never supported, the cases run again without it."""
        self.take(self.fitted(cases()), progress)
        if not self.evidence.unsupported or not self._subject.takes_new_cases:
            return self
        stops = {run.case: run.trace.stop for run in self._baseline}
        supported = [case for case, stop in stops.items() if not stop or stop.kind != "unsupported"]
        tried, works = ({name for c in each for name in c.about} for each in (stops, supported))
        if not supported or tried == works:
            return self
        offer = replace(self.offer, options=self.offer.options - (tried - works))
        again = Examination(self._plan, self._subject, offer)
        again.take(again.fitted(cases()), progress)
        return again

    def take(self, cases: Iterable[Case], progress: Progress = lambda check: None) -> None:
        self.judge(self._subject.runs(cases), progress)

    def take_as_hints(self, cases: Iterable[Case]) -> None:
        """They count for the contract that the subject appears to keep, but not for the verdict."""
        runs = list(self._subject.runs(cases))
        if not any(judge(self._rule, run.case, run.trace).failures for run in runs):
            self._passed += runs

    def judge(self, runs: Iterable[Run], progress: Progress = lambda check: None) -> None:
        stopped = []  # they take further runs, which must wait until these are over
        for run in runs:
            progress(run.case.check)
            if self._refusals.may_include(run):
                stopped.append(run)
            else:
                self._add(run)
        for run in stopped:
            self._add(self._refusals.settled(run))

    def _add(self, run: Run) -> None:
        judgement = judge(self._rule, run.case, run.trace)
        self.evidence.add(run, judgement)
        self._keep_if_passed(run, judgement)
        level = check_of(self._rule, run.case).level
        if level.compares_bits and run.trace.stop is None:
            self._bits.append(run)
        if level.is_baseline:
            self._ran_baseline.append(run)

    def report(self) -> Report:
        plan, rule, evidence = self._plan, self._rule, self.evidence
        if evidence.failures and plan.only and self._may_run_more(evidence.has_stepped):
            for run in self._baseline:  # to tell causes apart, and to see if it can step at all
                self._keep_if_passed(run, judge(rule, run.case, run.trace))
                evidence.has_stepped |= run.has_stepped
        no_verdict.require_a_step(self._subject.name, evidence)
        if self._subject.may_lose_lines:
            no_verdict.require_whole_answers(rule, self._subject.name, evidence)
        declined = (case for group in evidence.unsupported.values() for case, _ in group)
        if sum(check_of(rule, case).level.compares_bits for case in declined) >= len(self._bits):
            self._bits = []  # too few to name a profile by
        profiles, nearest, first_differing = matching_profiles(rule, self._bits), None, None
        if self._bits and not profiles:
            nearest, first = nearest_profile(rule, self._bits)
            first_differing = _in_one_line(first)
        findings, remarks = self._findings()
        if self._bits and plan.profile and plan.profile not in profiles:
            differing = [each.first for each in differences(rule, plan.profile, self._bits)]
            finding = finding_of(rule, Diagnosis(differing[0], differing))
            findings.append(replace(finding, text=f"the bits are not those of {plan.profile}"))
        if plan.strict:
            findings = [replace(each, severity="failure") for each in findings]
        if apparent := self._apparent_contract():
            findings.append(contract_note(apparent))
        if self.offer.other_defaults:
            findings.append(defaults_note(rule, self.offer.other_defaults))
        return Report(
            rule=rule.arguments[0],
            choices=dict(rule.requested),
            dialect=self._dialect(),
            subject=as_text(self._subject.name),
            dtype=plan.fmt.name,
            seed=plan.seed,
            findings=tuple(findings),
            tested=dict(evidence.judged),
            not_tested=(*not_tested(plan, self.offer, evidence), *remarks),
            profiles=profiles,
            nearest_profile=nearest,
            first_differing_bits=first_differing,
            resolution=rounded_up(evidence.resolution),
            not_judged=dict(evidence.not_judged),
            precision=plan.precision.words,
            mix=plan.mix.name if plan.mix else None,
            apparent_precision=apparent,
            arguments=dict(self.offer.understood),
            device=plan.device,
            why_untested=reasons_by_check(plan, self.offer, evidence),
            blind_kinds=tuple(evidence.blind_kinds),
        )

    def require_evidence(self) -> None:
        """Raises `CheckError` unless a pass would mean something."""
        if self._subject.gave_up:
            raise CheckError(f"not every case was run: {self._subject.gave_up}")
        no_verdict.require_a_judged_move(self._plan, self.evidence)
        no_verdict.require_most_judged(self._plan, self.evidence, self._refusals.count)
        no_verdict.require_a_judged_contract(self._plan, self.evidence)
        if self._plan.profile and not self._bits:
            few = "too few cases of the bits level ran"
            raise CheckError(f"{few}, so {self._plan.profile} was not compared")

    def _apparent_contract(self) -> dict[str, str]:
        """If it says more than was declared."""

        def run_more(cases: Iterable[Case]) -> list[Run]:
            return list(self._subject.runs(self.fitted(cases))) if self._may_run_more(True) else []

        if any(check_of(self._rule, f.case).level is PRECISION for f in self.evidence.failures):
            return {}
        apparent = apparent_contract(self._plan, self._passed, run_more)
        return {} if apparent.words == self._plan.precision.words else apparent.words

    def _dialect(self) -> tuple[str, ...]:
        """If other choices alone account for every wrong value."""
        causes = [
            x.cause for x in self.diagnoses if x.explanation and not (x.cause and x.cause.is_legal)
        ]
        if not causes or not all(each and each.is_dialect_of(self._rule) for each in causes):
            return ()
        changes = {name: value for each in causes if each for name, value in each.choices.items()}
        chosen = {**self._rule.chosen, **changes}
        [(_, named), *_] = namings(self._rule, self.offer, [chosen], self._subject.name)
        return named.arguments

    def _may_run_more(self, has_stepped: bool) -> bool:
        """Without shrinking a case runs only once, unless nothing else can give a verdict."""
        return self._subject.takes_new_cases and (self._plan.shrinks or not has_stepped)

    @cached_property
    def _baseline(self) -> list[Run]:
        if self._plan.only is None and self._ran_baseline:
            return self._ran_baseline
        return list(self._subject.runs(self.fitted(self._plan.baseline())))

    def fitted(self, cases: Iterable[Case]) -> Iterator[Case]:
        return filter(None, (fit(self._rule, case, self.offer) for case in cases))

    def _keep_if_passed(self, run: Run, judgement: Judgement) -> None:
        wrong = (*kinds.VALUE_KINDS, *kinds.STATISTICAL_KINDS)
        is_right = run.has_stepped and all(each.kind not in wrong for each in judgement.symptoms)
        is_wanted = len(self._passed) < MOST_PASSED_KEPT and run.case.cost < MOST_COST
        if is_right and (is_wanted or check_of(self._rule, run.case).tells_contracts_apart):
            self._passed.append(run)

    def _findings(self) -> tuple[list[Finding], list[str]]:
        """With remarks on what they leave untested."""
        rule, subject, symptoms = self._rule, self._subject, self.evidence.symptoms
        remarks = [f"the remaining cases: {subject.gave_up}"] if subject.gave_up else []
        inexact = [each for each in symptoms if each.symptom.kind is kinds.RESUME_DIFFERS]
        if inexact and rounds_at_random(rule, subject, inexact[0].case):
            symptoms = [each for each in symptoms if each not in inexact]
            remarks.append("resuming bit for bit, since the subject rounds at random")
        failures, advised = without_side_effects(rule, symptoms)
        diagnoser = Diagnoser(rule, subject, self._passed, self._plan.shrinks)
        self.diagnoses = diagnoser.diagnose(failures)
        findings = []
        for each in self.diagnoses:
            finding = finding_of(rule, each, self.offer, diagnoser.passed)
            if finding.severity == "failure" and self._may_run_more(True):
                flag = flag_against(rule, subject, each)
                finding = replace(finding, hint=flag or finding.hint)
            findings.append(finding)
        return [*findings, *(advice_of(rule, group) for group in advised)], remarks


def _in_one_line(failure: kinds.FailedRun) -> str:
    case, symptom = failure.case, failure.symptom
    return f"{case.id}, {describe.place(case, symptom)}: {describe.outcome(case, symptom)}"
