"""A subject in this process."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial

from steplaw.cases.case import Case, Trace
from steplaw.errors import CheckError, WrongRuleError
from steplaw.rules.rule import Rule
from steplaw.running.drive import Driver, Watcher
from steplaw.running.subject import Offer, Subject
from steplaw.subjects.devices.libraries import ArrayLibrary, whole_products_in_jax
from steplaw.subjects.keywords import Keywords, fixed_options, foreign_options, options_of


@dataclass(frozen=True)
class Adapter:
    """`build(params, **keywords)` gives an object of the subject shape, with these abilities."""

    build: Callable[..., object]
    constructor: Keywords
    configure: Keywords
    saves: bool = False
    shows_state: bool = False
    is_of_library: bool = True  # and not a class or a function of steplaw's own shapes
    takes_sparse: bool = False
    longest_run: int | None = None
    add_group: Keywords | None = None
    scaling: frozenset[str] = frozenset()
    takes_contract: bool = False  # steplaw's own reference runs whichever is being checked
    remarks: tuple[str, ...] = ()  # on what it leaves untested
    library: ArrayLibrary | None = None  # of the arrays that the subject is given
    synonyms: Mapping[str, str] = field(default_factory=dict)  # its own names for keywords
    understood: Mapping[str, str] = field(default_factory=dict)  # a function's arguments


class AdaptedSubject(Subject):
    def __init__(
        self, rule: Rule, name: str, adapter: Adapter, given: Mapping[str, object]
    ) -> None:
        given = {adapter.synonyms.get(keyword, keyword): given[keyword] for keyword in given}
        self.name, self.offer = name, offer_of(rule, name, adapter, given)
        self._library = adapter.library
        self._multiplies = bool(rule.setting_keywords or rule.uses.products)
        spellings = adapter.constructor.spellings(rule)
        spelled = {spelling.keyword for spelling in spellings}
        others = {keyword: value for keyword, value in given.items() if keyword not in spelled}
        build = partial(adapter.build, **others)
        of_groups = adapter.add_group.among(spellings) if adapter.add_group else []
        takes_contract = adapter.takes_contract and "precision" not in given
        self._driver = Driver(
            rule, build, spellings, adapter.shows_state, of_groups, takes_contract
        )

    def run(self, case: Case, watcher: Watcher = lambda frame: None) -> Trace:
        device = self._library.in_use() if self._library else nullcontext()
        with device, whole_products_in_jax() if self._multiplies else nullcontext():
            trace = self._driver.run(case, watcher)
        if trace.stop and self._library:
            try:
                self._library.wait()
            except Exception:  # after an illegal address, a GPU refuses all work of this process
                trace.stop = replace(trace.stop, kind="crashed", ends_process=True)
        return trace


def offer_of(rule: Rule, name: str, adapter: Adapter, given: Mapping[str, object]) -> Offer:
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
    needed = [o.name for o in rule.options if o.name not in rule.assumed]
    lacking = [each for each in needed if each not in options_of(spellings)]
    if not constructor.takes_any:
        lacking += [each for each in rule.setting_keywords if each not in constructor.named]
    if lacking:
        raise WrongRuleError(f"{name} takes no {lacking[0]}, which {rule.name} needs{hint}")
    fixed = fixed_options(rule, spellings, given)
    return Offer(
        options=options_of(spellings) - fixed.keys(),
        changeable=options_of(adapter.configure.among(spellings)),
        saves=adapter.saves,
        shows_state=adapter.shows_state,
        is_of_library=adapter.is_of_library,
        takes_sparse=adapter.takes_sparse,
        group_options=options_of(adapter.add_group.among(spellings)) if adapter.add_group else None,
        configures_groups="group" in adapter.configure.named,
        fixed=fixed,
        longest_run=adapter.longest_run,
        remarks=(*remarks, *adapter.remarks),
        scaling=adapter.scaling,
        understood=adapter.understood,
        other_defaults=constructor.other_defaults(
            rule, (x for x in spellings if x.keyword not in given)
        ),
        switches=constructor.switches({*spelled, *given}),
    )
