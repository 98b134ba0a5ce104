"""An implementation under test, as the engine sees it, and the cases that suit what it offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

from steplaw.cases.builder import Builder
from steplaw.cases.case import (
    AddGroup,
    Case,
    Configure,
    Operation,
    Resume,
    Run,
    Save,
    Step,
    Trace,
    Values,
)
from steplaw.errors import WrongRuleError
from steplaw.numbers.formats import FLOAT32
from steplaw.rules.rule import Rule

SCALING = frozenset({"grad_scale", "found_inf"})


@dataclass(frozen=True)
class Offer:
    options: frozenset[str]  # those that cases may set; the others stay at the rule's default
    changeable: frozenset[str] = frozenset()  # those that may change between steps
    saves: bool = False
    shows_state: bool = False
    is_of_library: bool = False  # then it has state, even where steplaw does not read it
    takes_sparse: bool = False
    has_instances: bool = True  # several can be alive at once
    scaling: frozenset[str] = frozenset()  # which of grad_scale and found_inf its step takes
    group_options: frozenset[str] | None = None  # those that a group may have; None: no groups
    configures_groups: bool = False
    fixed: Values = field(default_factory=dict)  # options that the user holds at one value
    longest_run: int | None = None  # in steps
    remarks: tuple[str, ...] = ()  # on what else is not tested
    understood: Mapping[str, str] = field(default_factory=dict)  # a function's arguments
    other_defaults: Values = field(default_factory=dict)  # where they are not the rule's
    # Keywords that are no option of the rule and are on by default, each with its value for off.
    switches: Mapping[str, object] = field(default_factory=dict)


class Subject(ABC):
    name: str
    offer: Offer
    takes_new_cases: bool = True  # a file of results does not, so its failures are not shrunk
    may_lose_lines: bool = False  # as a log that was copied from a device may
    gave_up: str | None = None  # why, once a case has not been run

    @abstractmethod
    def run(self, case: Case) -> Trace:
        """Whatever goes wrong inside the subject is the trace's `stop`, never an exception."""

    def runs(self, cases: Iterable[Case]) -> Iterator[Run]:
        """In the order of the cases. Each trace has its control runs, unless it has stopped."""
        for case in cases:
            trace = self.run(case)
            if trace.stop is None:
                trace.controls = [self.run(control) for control in case.controls()]
            yield Run(case, trace)


class Opener(Protocol):
    def __call__(self, rule: Rule, **keywords: object) -> Subject:
        """With more keywords. Raises `WrongRuleError` if the subject does not suit the rule."""


def run_once(subject: Subject, case: Case) -> Run:
    [run] = subject.runs([case])
    return run


def fit(rule: Rule, case: Case, offer: Offer) -> Case | None:
    """The case within the offer, or None if that leaves nothing of its point."""
    held = {n: value for n, value in rule.assumed.items() if n not in offer.options} | dict(
        offer.fixed
    )
    if any(name in held and held[name] != case.options[name] for name in case.about):
        return None
    if offer.longest_run and case.steps_through(len(case.operations)) > offer.longest_run:
        return None
    if case.neighbour and not offer.has_instances:
        return None
    operations = tuple(_fitted(each, offer) for each in case.operations)
    if None in operations:
        return None
    fitted = replace(
        case,
        options={**case.options, **held},
        operations=tuple(filter(None, operations)),
        neighbour=case.neighbour and {**case.neighbour, **held},
    )
    if fitted.neighbour and rule.refusal(fitted.neighbour):
        return None
    return fitted if is_refused(rule, fitted) == is_refused(rule, case) else None


def is_refused(rule: Rule, case: Case) -> bool:
    return any(rule.refusal(options) is not None for options in case.all_options())


def require_acceptable(rule: Rule, fixed: Values) -> None:
    """Fixed options must leave some combination that the rule accepts."""
    b = Builder(rule, FLOAT32, 0, "")
    refusals = [rule.refusal({**b.dyadic_options(on), **fixed}) for on in b.combinations]
    if all(refusals):
        raise WrongRuleError(f"{rule.name} refuses the fixed options: {refusals[0]}")


def _fitted(operation: Operation, offer: Offer) -> Operation | None:
    match operation:
        case Configure(changes, group):
            kept = {n: v for n, v in changes.items() if n in offer.changeable & offer.options}
            is_offered = group is None or offer.configures_groups
            return Configure(kept, group) if kept and is_offered else None
        case AddGroup(count, options):
            if offer.group_options is None:
                return None
            own = offer.group_options & offer.options
            return AddGroup(count, {n: v for n, v in options.items() if n in own})
        case Resume(meanwhile="saver" | "loader") if not offer.has_instances:
            return None
        case Save() | Resume():
            return operation if offer.saves else None
        case Step():
            is_offered = offer.takes_sparse or not operation.sparse
            return operation if is_offered and operation.scaling.keys() <= offer.scaling else None
