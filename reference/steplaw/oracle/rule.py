"""A rule as the oracle holds it: with its cases, its known faults and its reference optimizer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

from steplaw.numbers.enclosure import Enclosure, EnclosureArithmetic
from steplaw.numbers.formats import Format
from steplaw.oracle.case import Case, Gradient, Operation
from steplaw.oracle.check import BEHAVIOUR, LEVELS, Check
from steplaw.rules.options import Values
from steplaw.rules.rule import Rule, Stepped
from steplaw.rules.trial import Needs

if TYPE_CHECKING:
    from steplaw.oracle.judging.model import Model

OWN_RULES = "spec/conformance.md#a-rule-of-your-own"


@dataclass(frozen=True, eq=False)
class Cell:
    """The inputs of one update, for many cells at once."""

    p: Enclosure
    g: Enclosure
    previous: Enclosure  # the second gradient, for a rule that takes two
    state: Mapping[str, Enclosure]
    t: int  # this parameter's steps, this one included
    clock: int  # the optimizer's steps


Update: TypeAlias = Callable[[EnclosureArithmetic, Any, Cell], Stepped[Enclosure]]


def update_of(step: Callable[..., Stepped[Enclosure]], takes_two_gradients: bool = False) -> Update:
    if takes_two_gradients:
        return lambda ar, o, c: step(ar, o, c.p, c.g, c.state, c.t, c.previous)
    return lambda ar, o, c: step(ar, o, c.p, c.g, c.state, c.t)


@dataclass(frozen=True, eq=False)
class Fault:
    """A way to differ from a rule. It is named when the model, changed so, reproduces a subject."""

    id: str
    text: str
    clause: str  # an anchor on the rule's page, or page#anchor
    update: Update | None = None
    wraps: Callable[[Update], Update] | None = None  # makes `update`, from the rule's or a fault's
    choices: Mapping[str, str] = field(default_factory=dict)  # in place of the rule's
    options: Callable[[Values], Values] = lambda values: values
    apply: "Callable[[Model, Operation], None] | None" = None  # in place of Model.apply
    totalled: Callable[[Gradient], Gradient] = lambda grad: grad  # what totals are taken over
    narrows_to: Format | None = None  # the errors seen must be as small as that format's rounding
    is_vague: bool = False  # it only widens the bound to that format's, and so is named last
    includes: "Fault | None" = None  # another that it has been combined with
    shows_in: str = ""  # a mark of diagnosis/traits.py, without which a case cannot show it
    legal: bool = False  # a variation, reported as a note


@dataclass(frozen=True, eq=False, kw_only=True)
class CheckedRule(Rule):
    needs: Needs
    checks: tuple[Check, ...]
    reference: Any  # its class in `steplaw.optim`, for the bits level alone
    has_spec: bool = False
    relatives: tuple[Rule, ...] = ()  # the named rules of its family
    faults: tuple[Fault, ...] = ()  # beside those that any rule can have
    likenesses: Mapping[str, str] = field(default_factory=dict)  # finding id: who does the same
    released_ids: Mapping[str, str] = field(default_factory=dict)  # for findings of a choice
    # For a rule whose subjects compute their own gradients from a case's setting:
    setting_keywords: tuple[str, ...] = ()
    model: "type[Model] | None" = None
    strategy: "Callable[[CheckedRule, Format], Any] | None" = None  # Hypothesis's, for its cases
    adapt: Callable[[Any], Any] = field(default=lambda build: build)

    @cached_property
    def update(self) -> Update:
        return update_of(self.step, self.takes_two_gradients)

    @property
    def profile_names(self) -> list[str]:
        return [profile.name for profile in self.profiles]

    @cached_property
    def cell_state(self) -> tuple[str, ...]:
        return self.state_of_kind("like_param")

    @cached_property
    def counters(self) -> tuple[str, ...]:
        return self.state_of_kind("counter")

    def check_of(self, case: Case) -> Check:
        """A stored case may come from a check that has since been renamed."""
        if case.check in self._checks:
            return self._checks[case.check]
        level, _, name = case.check.partition("/")
        return Check(LEVELS.get(level, BEHAVIOUR), name, lambda builder: iter(()), "the-update")

    def reference_to(self, clause: str) -> str:
        page, _, anchor = clause.rpartition("#")
        if not page and not self.has_spec:
            return OWN_RULES
        return f"spec/{page or self.page}.md#{anchor}"

    @cached_property
    def _checks(self) -> dict[str, Check]:
        return {check.id: check for check in self.checks}
