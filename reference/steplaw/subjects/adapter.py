"""A subject in this process."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from steplaw.oracle.case import Case, Trace
from steplaw.oracle.errors import CheckError, WrongRuleError
from steplaw.oracle.rule import Rule
from steplaw.oracle.running.drive import Driver, Watcher
from steplaw.oracle.running.subject import Offer, Subject
from steplaw.subjects.keywords import Keywords, fixed_options, foreign_options, options_of


@dataclass(frozen=True)
class Adapter:
    """`build(params, **keywords)` gives an object of the subject shape, with these abilities."""

    build: Callable[..., Any]
    constructor: Keywords
    configure: Keywords
    saves: bool = False
    shows_state: bool = False
    takes_sparse: bool = False
    longest_run: int | None = None


class AdaptedSubject(Subject):
    def __init__(self, rule: Rule, name: str, adapter: Adapter, given: Mapping[str, Any]) -> None:
        self.name, self.offer = name, offer_of(rule, name, adapter, given)
        spellings = adapter.constructor.spellings(rule)
        spelled = {spelling.keyword for spelling in spellings}
        others = {keyword: value for keyword, value in given.items() if keyword not in spelled}
        self._driver = Driver(
            rule, partial(adapter.build, **others), spellings, adapter.shows_state
        )

    def run(self, case: Case, watcher: Watcher = lambda frame: None) -> Trace:
        return self._driver.run(case, watcher)


def offer_of(rule: Rule, name: str, adapter: Adapter, given: Mapping[str, Any]) -> Offer:
    constructor = adapter.constructor
    if not constructor.takes_any and (foreign := sorted(given.keys() - constructor.named)):
        raise CheckError(f"{name} takes no keyword {foreign[0]!r}")
    spellings = constructor.spellings(rule)
    spelled = {spelling.keyword for spelling in spellings}
    remarks = tuple(foreign_options(rule, constructor.named))
    hint = "".join(f" ({remark})" for remark in remarks)
    if unknown := sorted(constructor.required - {*spelled, *given, *rule.setting_keywords}):
        needs = f"{name} requires {unknown[0]}, which is no option of {rule.name}"
        raise WrongRuleError(needs + (hint or f": give it as --with {unknown[0]}=VALUE"))
    needed = [o.name for o in rule.options if o.default is None]
    lacking = [each for each in needed if each not in options_of(spellings)]
    if not constructor.takes_any:
        lacking += [each for each in rule.setting_keywords if each not in constructor.named]
    if lacking:
        raise WrongRuleError(f"{name} takes no {lacking[0]}, which {rule.name} needs{hint}")
    fixed = fixed_options(rule, spellings, given)
    configure = adapter.configure
    changeable = [s for s in spellings if configure.takes_any or s.keyword in configure.named]
    return Offer(
        options_of(spellings) - fixed.keys(),
        options_of(changeable),
        adapter.saves,
        adapter.shows_state,
        adapter.takes_sparse,
        fixed,
        adapter.longest_run,
        remarks,
    )
