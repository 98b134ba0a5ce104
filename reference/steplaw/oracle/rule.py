"""A rule's registration: everything that the engine knows about it."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

from steplaw.numbers.enclosure import Enclosure, EnclosureArithmetic
from steplaw.numbers.formats import Format
from steplaw.oracle.case import Case, Gradient, Operation, Values
from steplaw.oracle.check import BEHAVIOUR, LEVELS, Check
from steplaw.rules.common import Stepped

if TYPE_CHECKING:
    from steplaw.oracle.judging.model import Model


@dataclass(frozen=True)
class Option:
    """One option, and the values to try it at. The rule's first option is its learning rate."""

    name: str
    default: float | bool | None  # assumed of a subject that does not offer it; None: required
    dyadic: tuple[float | bool, ...]  # two values, unlike the other options' two
    realistic: tuple[float | bool, ...]
    unusual: tuple[float, ...] = ()  # accepted by the rule, though a subject may refuse them
    refused: tuple[float, ...] = ()
    off: float | bool | None = None  # if it has such a value, cases try it on and off
    changeable: bool = True
    may_start_late: bool = True  # whether it may be off at first, and on later
    decay_rate: bool = False  # see EnclosureArithmetic.decay_rate
    aliases: tuple[str, ...] = ()
    clause: str = "the-update"

    @property
    def is_flag(self) -> bool:
        return isinstance(self.default, bool)

    @property
    def ordinary(self) -> tuple[float, float]:
        """The range in which a refusal is a failure."""
        values = (*self.dyadic, *self.realistic, *([] if self.off is None else [self.off]))
        return min(values), max(values)


def flag(name: str, clause: str = "the-update") -> Option:
    return Option(name, False, (True, True), (True,), off=False, changeable=False, clause=clause)


@dataclass(frozen=True)
class Spelling:
    """A constructor keyword that stands for options, as `betas` does for two."""

    keyword: str
    options: tuple[str, ...]
    encode: Callable[..., Any] = lambda value: value
    decode: Callable[[Any], tuple[Any, ...]] = lambda value: (value,)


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
Schedule: TypeAlias = Callable[[EnclosureArithmetic, Any, Enclosure, Iterator[Enclosure]], Any]


def cellwise(step: Callable[..., Stepped[Enclosure]]) -> Update:
    """Adapts a function with the usual signature of `steplaw.rules`."""
    return lambda ar, o, c: step(ar, o, c.p, c.g, c.state, c.t)


@dataclass(frozen=True)
class Pool:
    """One number of state that whole gradients feed. `update` gets the schedule for options."""

    state: str  # its name, and the attribute of the schedule that holds its new value
    initial: Callable[[Values], float]
    schedule: Schedule
    spans_parameters: bool


@dataclass(frozen=True, eq=False)
class Fault:
    """A known way to be wrong. It is named when the model, changed so, reproduces a subject."""

    id: str
    text: str
    clause: str  # an anchor on the rule's page, or page#anchor
    update: Update | None = None
    wraps: Callable[[Update], Update] | None = None  # makes `update`, from the rule's or a fault's
    schedule: Schedule | None = None
    options: Callable[[Values], Values] = lambda values: values
    apply: "Callable[[Model, Operation], None] | None" = None  # in place of Model.apply
    pooled: Callable[[Gradient], Gradient] = lambda grad: grad  # what the schedule is fed
    narrows_to: Format | None = None  # the errors seen must be as small as that format's rounding
    is_vague: bool = False  # it only widens the bound to that format's, and so is named last
    includes: "Fault | None" = None  # another that it has been combined with
    legal: bool = False  # a variation, reported as a note


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    summary: str
    reference: Any  # its class in `steplaw.optim`
    options: tuple[Option, ...]
    options_type: type[Any]
    update: Update
    checks: tuple[Check, ...]
    faults: tuple[Fault, ...] = ()
    likenesses: Mapping[str, str] = field(default_factory=dict)  # finding id: who does the same
    spellings: tuple[Spelling, ...] = ()
    pool: Pool | None = None
    counters: tuple[str, ...] = ()  # state that counts; by default, this parameter's steps
    takes_two_gradients: bool = False
    writes_gradients: bool = False
    # For a rule whose subjects compute their own gradients from a case's setting:
    setting_keywords: tuple[str, ...] = ()
    model: "type[Model] | None" = None
    strategy: "Callable[[Rule, Format], Any] | None" = None  # Hypothesis's, for its cases
    adapt: Callable[[Any], Any] = field(default=lambda build: build)

    @property
    def rate(self) -> Option:
        return self.options[0]

    @property
    def profiles(self) -> list[str]:
        return [profile.name for profile in self.reference.profiles]

    @cached_property
    def state_names(self) -> tuple[str, ...]:
        one_number = getattr(self.reference, "tensor_state", ())
        return (*self.reference.cell_state, *one_number, *self.counters)

    @property
    def takes_sparse(self) -> bool:
        return hasattr(self.reference, "step_sparse")

    def option(self, name: str) -> Option:
        return next(option for option in self.options if option.name == name)

    def check_of(self, case: Case) -> Check:
        """A stored case may come from a check that has since been renamed."""
        if case.check in self._checks:
            return self._checks[case.check]
        level, _, name = case.check.partition("/")
        return Check(LEVELS.get(level, BEHAVIOUR), name, lambda builder: iter(()), "the-update")

    @cached_property
    def _checks(self) -> dict[str, Check]:
        return {check.id: check for check in self.checks}

    def reference_to(self, clause: str) -> str:
        page, _, anchor = clause.rpartition("#")
        return f"spec/{page or self.name}.md#{anchor}"

    def spelled_for(self, keywords: Collection[str]) -> list[Spelling]:
        """How a constructor with these keywords takes the options that it takes at all."""
        chosen: list[Spelling] = []
        covered: set[str] = set()
        for spelling in self._all_spellings:
            if spelling.keyword in keywords and covered.isdisjoint(spelling.options):
                chosen.append(spelling)
                covered.update(spelling.options)
        return sorted(chosen, key=lambda each: self.options.index(self.option(each.options[0])))

    @cached_property
    def upstream_spellings(self) -> list[Spelling]:
        return self.spelled_for({spelling.keyword for spelling in self._all_spellings})

    def refusal(self, values: Values) -> str | None:
        """Why the rule refuses these options, if it does."""
        try:
            self.reference.check_options(spell(self.upstream_spellings, values))
        except ValueError as error:
            return str(error)
        return None

    def is_ordinary(self, values: Values) -> bool:
        return all(o.ordinary[0] <= values[o.name] <= o.ordinary[1] for o in self.options)

    @cached_property
    def _all_spellings(self) -> list[Spelling]:
        plain = [Spelling(name, (o.name,)) for o in self.options for name in (o.name, *o.aliases)]
        return [*self.spellings, *plain]


def spell(spellings: list[Spelling], values: Values) -> dict[str, Any]:
    return {s.keyword: s.encode(*(values[name] for name in s.options)) for s in spellings}
