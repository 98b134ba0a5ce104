"""Tries a subject against every family of rules, on the probes that tell causes apart."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, combinations, islice

import numpy as np

from steplaw.cases.case import Run
from steplaw.cases.checks import probes_of
from steplaw.cases.narrowing import within
from steplaw.cases.plan import Plan
from steplaw.diagnosis.dialects import (
    Referee,
    Unclearness,
    alike_dialects,
    as_explanation,
    may_be_on,
    namings,
    undecided,
)
from steplaw.diagnosis.hypothesis import Explanation
from steplaw.diagnosis.known import known_faults
from steplaw.diagnosis.screen import FAR, witness_of
from steplaw.errors import CheckError, WrongRuleError
from steplaw.examining.examine import Examination, Progress
from steplaw.judging.judge import judge
from steplaw.rules.common import DECOUPLES
from steplaw.rules.lookup import input_of, relatives_of, rule_named
from steplaw.rules.rule import Rule
from steplaw.running.subject import Opener, Subject, fit, require_acceptable

ABOUT_AS_NEAR = 4  # in the logarithm of a miss
PLAIN_PROBES = 2  # the first ones, in which no option is on that can be off
MOST_SWITCHINGS = 12  # sets of the subject's own keywords that are tried switched off


class Trial:
    """One family. Each property runs only as many cases as it needs."""

    def __init__(self, plan: Plan, subject: Subject, keywords: Mapping[str, object]) -> None:
        self.plan, self.subject, self.keywords = plan, subject, keywords
        probes = probes_of(plan.rule, plan.fmt, plan.seed)
        made = filter(None, (within(plan.rule, plan.domain, case) for case in probes))
        self._probes = filter(None, (fit(plan.rule, case, subject.offer) for case in made))

    @property
    def options_used(self) -> int:
        """The flag does not count, since other rules have it as a choice."""
        return len({*self.subject.offer.options, *self.subject.offer.fixed} - {DECOUPLES.name})

    @cached_property
    def plain_runs(self) -> list[Run]:
        return [
            run for run in self.subject.runs(islice(self._probes, PLAIN_PROBES)) if run.has_stepped
        ]

    @cached_property
    def matches_plainly(self) -> bool:
        rule, runs = self.plan.rule, self.plain_runs
        on = [o.name for o in rule.options if any(x.case.options[o.name] != o.off for x in runs)]
        nearest = alike_dialects(rule, rule.dialects(on), runs) if runs else []
        return any(Referee(rule, runs).passes(alike[0]) for alike in nearest)

    @cached_property
    def _probed(self) -> list[Run]:
        return [*self.plain_runs, *self.subject.runs(self._probes)]

    @cached_property
    def _telling(self) -> list[Run]:
        checks = [check for check in self.plan.checks if check.tells_rules_apart]
        cases = (fit(self.plan.rule, x, self.subject.offer) for x in self.plan.cases(checks))
        return list(self.subject.runs(filter(None, cases)))

    @cached_property
    def _referee(self) -> Referee:
        return Referee(self.plan.rule, [*self._probed, *self._telling])

    @cached_property
    def naming(self) -> tuple[Unclearness, Rule] | None:
        """The clearest of a dialect that passes the probes, and the telling checks if any does."""
        rule, offer, probed = self.plan.rule, self.subject.offer, self._probed
        nearest = alike_dialects(rule, rule.dialects(may_be_on(rule, offer)), probed)
        referee = Referee(rule, probed)
        passing = (chosen for alike in nearest for chosen in referee.passing(alike))
        named = namings(rule, offer, passing, self.subject.name)
        best = (each for each in named if self._referee.passes(each[1].chosen))
        return next(chain(best, named), None)

    @property
    def undecided(self) -> dict[str, list[str]]:
        return undecided(self.rule, self.subject.offer, self._referee)

    @property
    def rule(self) -> Rule:
        return (
            rule_named(self.naming[1]) if self.matches_plainly and self.naming else self.plan.rule
        )

    @cached_property
    def matches(self) -> bool:
        """It also leaves the gradients as the rule does, and never stops."""
        if not self.naming:
            return False
        unusual = (x for x in self._probed if x.trace.stop or _overwrites(x))
        return not any(judge(self.rule, x.case, x.trace).failures for x in unusual)

    @cached_property
    def other_names(self) -> list[str]:
        """Of the named rules of its family that it follows too."""
        offer, relatives = self.subject.offer, relatives_of(self.plan.rule) or [self.plan.rule]
        held = self.rule.assumed.keys() - {*offer.options, *offer.fixed}
        return [
            each.arguments[0]
            for each in relatives
            if all(each.assumed[name] == self.rule.assumed[name] for name in held)
            and self._referee.passes(each.chosen)
        ]

    @cached_property
    @np.errstate(all="ignore")
    def distance(self) -> float:
        """Of the rule with its nearest known fault, for each step, beside that of no move."""
        rule = self.plan.rule
        witness = witness_of(rule, self.plain_runs[0], 8) if self.plain_runs else None
        if witness is None:
            return FAR
        witness = replace(witness, turns=[each._replace(state={}) for each in witness.turns])
        faults = (x for x in known_faults(rule, self.plan.fmt) if x.changes_only_formula)
        dialects = (as_explanation(rule, each) for each in rule.dialects(()))
        nearest = min(map(witness.distance, chain(dialects, map(Explanation(rule).plus, faults))))
        moves = sum(np.mean(np.log(abs(x.after - x.before) + 1e-300)) for x in witness.turns)
        return float(nearest - moves) / len(witness.turns)

    @cached_property
    def examination(self) -> Examination:
        """On the checks that tell rules apart, under the choices that match."""
        plan = replace(self.plan, rule=self.rule)
        examination = Examination(plan, self.subject)
        examination.judge(self._telling)
        if plan.fmt.is_half and not examination.evidence.failures:
            checks = [check for check in plan.checks if check.tells_contracts_apart]
            examination.take_as_hints(examination.fitted(plan.cases(checks)))
        return examination


def _overwrites(run: Run) -> bool:
    return any(frame.overwritten for frame in run.trace.frames)


def likeliest(plans: Sequence[Plan], opened: Opener, progress: Progress) -> list[Trial]:
    """The best comes first, and then any others that match as many of the subject's options.

    If no family matches, the subject's own keywords are switched off: one, and then two.
    """
    trials = list(_suitable(plans, opened, {}))
    unknown = set.intersection(*(set(each.subject.offer.switches) for each in trials))
    switches = {name: x for name, x in trials[0].subject.offer.switches.items() if name in unknown}
    switchings = chain([()], combinations(switches, 1), combinations(switches, 2))
    for names in islice(switchings, 1 + MOST_SWITCHINGS):
        keywords = {name: switches[name] for name in names}
        found = list(_suitable([x.plan for x in trials], opened, keywords)) if names else trials
        progress(", ".join(f"{name}={value}" for name, value in keywords.items()) or "every rule")
        if matching := [each for each in _fullest(found) if each.matches]:
            matching.sort(key=lambda each: each.naming[0] if each.naming else ())
            best = next((x for x in matching if not x.examination.evidence.failures), matching[0])
            return [best, *(each for each in matching if each is not best)]
    return _fullest(trials)[:1] or [min(trials, key=_farness)]


def _fullest(trials: list[Trial]) -> list[Trial]:
    """Those that match plainly, and use the most options: any SGD is plain descent on lr alone."""
    for count in sorted({each.options_used for each in trials}, reverse=True):
        if plain := [x for x in trials if x.options_used == count and x.matches_plainly]:
            return plain
    return []


def _farness(trial: Trial) -> tuple[float, ...]:
    """Among those that are about as near, the one that uses more options is the likelier."""
    return trial.distance // ABOUT_AS_NEAR, -trial.options_used, trial.distance


def _suitable(
    plans: Sequence[Plan], opened: Opener, keywords: Mapping[str, object]
) -> Iterator[Trial]:
    """The dialects of a family get the same cases, unless their input differs."""
    seen, errors = set[object](), []
    for plan in plans:
        rule = plan.rule
        try:
            subject = opened(rule, **keywords)
            require_acceptable(rule, subject.offer.fixed)
        except WrongRuleError as error:
            errors.append(error)
            continue
        offered = {*subject.offer.options, *subject.offer.fixed}
        held = ((name, value) for name, value in rule.assumed.items() if name not in offered)
        key = rule.step, rule.family, input_of(rule), *held
        if key not in seen:
            seen.add(key)
            yield Trial(plan, subject, keywords)
    if not seen:
        raise CheckError(f"no rule suits it: {errors[0]}")
