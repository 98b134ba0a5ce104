"""The search for a cause: it must fit the runs, leave no rival, and then predict fresh ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from steplaw.bound.ranges import flat
from steplaw.cases.case import Case, Run
from steplaw.cases.probes import in_format, restarting
from steplaw.diagnosis.candidates import Candidates
from steplaw.diagnosis.evidence import HALF_THE_DIGITS, Evidence, sample
from steplaw.diagnosis.experiments import Experiments
from steplaw.diagnosis.hypothesis import FORMULA_DIFFERS, Explanation, Hypothesis
from steplaw.diagnosis.traits import OF_FORMULA, traits_of
from steplaw.judging.symptoms import FailedRun
from steplaw.numbers.formats import FLOAT32, FLOAT64, Format
from steplaw.rules.rule import Rule

MOST_TRIES = 3  # each with the runs that have refuted the last
TWO_DIGITS = 0.01  # of a miss, that its bound must leave for a constant to be measured


class Found(NamedTuple):
    plainest: FailedRun  # that shows the same trouble
    causes: tuple[Hypothesis, ...] = ()
    twins: Sequence[Explanation] = ()  # other wordings, which no probe tells from these causes


class Grounds(NamedTuple):
    """What a search starts from."""

    known: Explanation
    named: Sequence[Hypothesis]  # the known faults
    makes_up: bool  # whether other hypotheses are tried too
    failed: Sequence[FailedRun]
    passed: Sequence[Run]
    is_of_contract: bool = False  # then a known fault that fits has no rival among formulas


class Search:
    def __init__(self, rule: Rule, experiments: Experiments) -> None:
        self._rule, self._experiments, self._seeds = rule, experiments, count(1)

    @np.errstate(all="ignore")
    def causes_of(self, failure: FailedRun, grounds: Grounds) -> Found:
        """What must be added to what is known, for this failure or for a plainer one."""
        traits = traits_of(self._rule, failure.case)
        alike = [x for x in grounds.failed if traits.covers(traits_of(self._rule, x.case))]
        others = [*sample(self._rule, alike, 8), *sample(self._rule, grounds.failed)]
        if wide := self._experiments.widened([failure, *alike[:2]]):
            found = self._in_format(FLOAT32, failure, [wide, failure, *others], grounds)
            if found.causes:  # else it may be a kernel that rounds to the half format all the same
                return found
        fmt = failure.case.format_of(failure.symptom.parameter)
        found = self._in_format(fmt, failure, [failure, *others], grounds)
        if wide and self._is_refuted_by(wide, grounds.known, found.causes):
            return Found(found.plainest)
        return found

    def _is_refuted_by(
        self, wide: FailedRun, known: Explanation, causes: Sequence[Hypothesis]
    ) -> bool:
        """A formula that fits in a half format may miss in float32 only as rounding would."""
        if not any(each.changes_only_formula and not each.only_widens for each in causes):
            return False
        explanation, traits = known.plus(*causes), traits_of(self._rule, wide.case)
        probes = self._experiments.probes(wide.case, FLOAT32, traits.switches, seed=0)
        kin = self._experiments.run(x for x in probes if traits.covers(traits_of(self._rule, x)))
        return not (
            all(map(explanation.reproduces, [wide, *kin]))
            or self._experiments.errs_like_rounding(wide, explanation)
        )

    def _in_format(
        self, fmt: Format, failure: FailedRun, runs: list[Run], grounds: Grounds
    ) -> Found:
        experiments, known = self._experiments, grounds.known
        on = traits_of(self._rule, failure.case).switches
        probes = experiments.probes(failure.case, fmt, on, seed=0)
        runs = list(dict.fromkeys([*experiments.run(probes), *runs]))
        evidence = Evidence(known, failure, runs, grounds.passed)
        if evidence.shows_no_number:
            evidence.add(experiments.run([restarting(evidence.target.case)]))
            evidence.add(x for x in grounds.failed if x.case.overwrites and x not in runs)
            if not evidence.revived:
                return Found(evidence.target)
        shown = [each.case for each in (evidence.target, *evidence.revived)]
        for _ in range(MOST_TRIES):
            is_thorough = experiments.may_run or evidence.has_all_of(probes)
            candidates = Candidates(evidence, grounds.named, probes)
            fitting = [
                x
                for each in candidates.of_named()
                for x in _as_it_fits(each, evidence, is_named=True)
            ]
            if not (grounds.is_of_contract and fitting):
                fitting = _with_made_up(fitting, candidates, evidence, is_thorough)
            if not experiments.may_run and any(x.hypotheses[-1].is_fitted for x in fitting):
                # A measured constant fits the case that gave it, and may be another option's value.
                fitting += [x for y in candidates.simple_edits() for x in _as_it_fits(y, evidence)]
            best, rivals = _best(fitting, evidence, [*shown, *probes])
            if best is None:
                break
            causes = best.hypotheses[len(known.hypotheses) :]
            found = Found(evidence.target, causes, candidates.twins_of(best))
            if not grounds.makes_up and any(each.is_made_up for each in found.causes):
                break
            is_vague = found.causes[-1].only_widens
            if not experiments.may_run:
                is_unopposed = causes[-1].changes_only_formula and not candidates.can_seek_rivals
                is_guess = rivals or is_unopposed or is_vague
                is_guess = is_guess or _claims_unseen_numbers(best, evidence, probes)
                # Countless edits keep a parameter still, and they differ only in the hidden state.
                is_one_of_many = evidence.shows_no_move and found.causes[-1].id == FORMULA_DIFFERS
                return Found(evidence.target) if is_guess or is_one_of_many else found
            fresh = experiments.run(self._telling_cases(evidence, best, rivals))
            if _has_predicted(best, rivals, fresh, evidence):
                is_told = not is_vague or experiments.errs_like_rounding(evidence.target, known)
                return found if is_told else Found(evidence.target)
            if rivals and all(evidence.fits(each, fresh) for each in (best, *rivals[:1])):
                break  # nothing that can be run tells the two apart
            evidence.add(fresh)
        return Found(evidence.target)

    def _telling_cases(
        self, evidence: Evidence, best: Explanation, rivals: list[Explanation]
    ) -> list[Case]:
        """With new numbers: the failures, their plain kin, and all on which a rival differs."""
        target, traits = evidence.target.case, evidence.traits(evidence.target)
        cases = [self._experiments.redrawn(each.case) for each in evidence.must_fit[:3]]
        for case in self._experiments.probes(
            target, target.fmt, traits.switches, next(self._seeds)
        ):
            own = traits_of(self._rule, case)
            is_kin = own.switches == traits.switches and traits.covers(own)
            if is_kin or any(_differ(best, rival, case) for rival in rivals):
                cases.append(case)
        return cases


def _with_made_up(
    fitting: list[Explanation], candidates: Candidates, evidence: Evidence, is_thorough: bool
) -> list[Explanation]:
    """Round by round, until there is no point in going on.

    The evidence `is_thorough` if it has unrelated numbers on every path.
    """
    rounds = [candidates.measured]
    if not is_thorough or evidence.traits(evidence.target).marks <= OF_FORMULA | {"non-finite"}:
        rounds += [candidates.simple_edits, candidates.shared_edits]
        rounds += [candidates.compound_edits, candidates.constants]
    lasts = [candidates.from_second_step, candidates.several_named, candidates.edit_beside_another]
    for number, more in enumerate([*rounds, *lasts]):
        exact = [each for each in fitting if not each.hypotheses[-1].only_widens]
        if evidence.is_sharp:
            # A condition may only mark where these runs happen to show a fault.
            plain = (each for each in exact if not each.hypotheses[-1].switch)
            # On sharp evidence, nothing comes so near by chance that it would be a rival.
            is_done = is_thorough and any(not evidence.left_by(each) for each in plain)
            is_done |= more in lasts and bool(exact)
        else:
            is_done = more in lasts or (number > 1 and not exact)
        if is_done:
            break
        fitting += [x for each in more() for x in _as_it_fits(each, evidence)]
    return fitting


def _as_it_fits(
    candidate: Explanation, evidence: Evidence, is_named: bool = False
) -> Iterator[Explanation]:
    """It, if it fits the evidence; or else it under each condition with which it does."""
    added = candidate.hypotheses[len(evidence.known.hypotheses) :]
    last, must_fit = added[-1], evidence.must_fit
    if not evidence.fits(candidate, must_fit):
        return
    if len(added) > 1 and any(evidence.fits(candidate.without(x), must_fit) for x in added):
        return
    if not (last.only_widens or last.contract or evidence.is_predicted_by(candidate)):
        return
    against = next((x for x in evidence.right if not evidence.reproduces(candidate, x)), None)
    if against is None:
        if (is_named and evidence.is_sharp) or _leaves_one_thing(candidate, evidence):
            yield candidate
    elif len(added) == 1 and last.can_have_condition:
        on, on_there = (set(evidence.traits(x).switches) for x in (evidence.target, against))
        names = sorted(on ^ on_there, key=lambda name: (name not in on, name))
        conditions = [replace(last, switch=(name, name in on)) for name in names]
        if "sparse" in evidence.traits(against).marks and not last.options:
            conditions.append(last.only_if_dense(evidence.known))
        for narrower in map(evidence.known.plus, conditions):
            if evidence.fits(narrower, [*must_fit, *evidence.right]) and _leaves_one_thing(
                narrower, evidence
            ):
                yield narrower


def _leaves_one_thing(explanation: Explanation, evidence: Evidence) -> bool:
    """A made-up fault that is right only here and there is a likeness of the true one.

    So whatever it does not reproduce must have one option on, which the target has not. And
    where the evidence is not sharp, no fault may leave anything.
    """
    if not evidence.is_sharp:
        return evidence.fits(explanation, evidence.of_formula)
    own = evidence.traits(evidence.target)
    shared: frozenset[str] | None = None
    for each in evidence.of_formula:
        if not evidence.reproduces(explanation, each):
            more = evidence.traits(each).features - own.features
            if not (shared := more if shared is None else shared & more):
                return False
    return True


def _best(
    fitting: list[Explanation], evidence: Evidence, cases: list[Case]
) -> tuple[Explanation | None, list[Explanation]]:
    """With its rivals: they reproduce all that it does, but differ in one of these cases."""
    exact = [each for each in fitting if not each.hypotheses[-1].only_widens]
    if legal := [each for each in fitting if each.hypotheses[-1].is_legal]:
        return legal[0], []
    if not exact:
        return next(iter(fitting), None), []
    best = min(exact, key=lambda x: (len(evidence.left_by(x)), bool(x.hypotheses[-1].switch)))
    if best.hypotheses[-1].is_fitted and evidence.bluntness > TWO_DIGITS:
        return None, []  # the constant's digits would be a guess
    as_good = (x for x in exact if set(evidence.left_by(x)) <= set(evidence.left_by(best)))
    others = (x for x in as_good if x.words != best.words and not _includes(x, best))
    return best, [x for x in others if any(_differ(best, x, case) for case in cases)]


def _includes(other: Explanation, best: Explanation) -> bool:
    """Whether the best is only choices that the other makes too. It is then true either way."""
    is_dialect = best.hypotheses[-1].is_dialect_of(best.rule)
    return is_dialect and best.choices.items() <= other.choices.items()


def _claims_unseen_numbers(best: Explanation, evidence: Evidence, probes: list[Case]) -> bool:
    """Whether it would change ordinary results, though all that it explains is an inf or a NaN."""
    seen = evidence.target.symptom.seen
    if seen is None or np.isfinite(seen) or evidence.revived or np.isfinite(evidence.bluntness):
        return False
    return any(_differ(best, evidence.known, case) for case in probes)


def _has_predicted(
    best: Explanation, rivals: list[Explanation], fresh: list[Run], evidence: Evidence
) -> bool:
    """Whether it was right on the fresh runs, where each rival, and what was known, was not."""
    predicted = [run for run in fresh if evidence.reproduces(best, run)]
    is_right = all(run in predicted for run in fresh if evidence.is_as_plain(run))
    return is_right and not any(evidence.fits(x, predicted) for x in (evidence.known, *rivals))


def _differ(first: Explanation, second: Explanation, case: Case) -> bool:
    """Whether the two move some cell differently, rounding aside."""
    wide = in_format(case, FLOAT64)
    starts = np.concatenate([flat(param.values) for param in wide.params])
    for moved in zip(first.trajectory(wide), second.trajectory(wide), strict=False):
        moves = np.subtract(moved, starts)
        if (abs(moves[0] - moves[1]) > HALF_THE_DIGITS * np.max(abs(moves), axis=0)).any():
            return True
    return False
