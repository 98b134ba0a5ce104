"""A rule is one value. Optimizers, cases, bounds and the proofs' drivers are derived from it."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, field, make_dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from inspect import signature
from itertools import cycle, product, takewhile
from typing import Self, get_args

from steplaw.numbers.formats import Format
from steplaw.numbers.profiles import PLAIN, Profile
from steplaw.rules import counts
from steplaw.rules.options import (
    AUTOMATIC,
    Option,
    Options,
    Spelling,
    Values,
    for_options,
    several,
    spell,
    typed,
)
from steplaw.rules.step import StateKind, Step
from steplaw.rules.uses import Path, Uses, uses_of

OWN_RULES = "spec/conformance.md#a-rule-of-your-own"

# For options that name none. They differ, so that a subject cannot swap two options unseen.
_DYADIC = ((1.0, 0.25), (0.5, 0.75), (0.75, 0.5), (0.25, 0.125), (0.125, 0.5))


@dataclass(frozen=True)
class Choice:
    """A point on which frameworks differ: its values, the default first, each with its meaning."""

    values: Mapping[str, str]
    clause: str = "the-update"
    needs: str | None = None  # an option without which it makes no difference
    _: KW_ONLY
    ranks: Mapping[str, Collection[int]] = field(default_factory=dict)  # taken under each value
    # For a choice that takes further values: it writes one in its usual form, or raises ValueError.
    spelled_out: Callable[[str], str] | None = None
    replaces: tuple[str, ...] = ()  # options that such a value puts out of use

    @property
    def is_declared(self) -> bool:
        """No search can find its value, since that decides which cases there are."""
        return bool(self.ranks or self.spelled_out)


COUNT = Choice(counts.MEANINGS, "common#step-count")


@dataclass(frozen=True, eq=False)
class Rule:
    """`step(ar, o, p, g, state, t)` gives the new parameter and state (docs/own-rules.md).

    A rule also takes these keywords. Its other fields may change between releases.

    - `options` lists the hyperparameters, with the learning rate first.
    - `state` gives each piece of state a kind: `"like_param"`, `"counter"`, or `"reduced"` for a
      smaller array or one number. `"follows_count"` is one number that parameters share as they
      share the count.
    - `choices` maps the name of each choice to its values, with the default first. The step reads
      `o.chosen[name]`. A rule with a count gets the choice `count` by itself, and
      `{"count": ["shared"]}` changes its default.
    - `ranks` lists the numbers of dimensions that a parameter may have, if the rule restricts them.
    - `read_from` names the optimizer that `steplaw show` has read it from.
    - `without` lists features of which the rule says nothing, as `--without` names them.
    - `copies_parameter=True` says that some state starts as a copy of the parameter, which a
      constructor may make. No case then writes to a parameter between steps.
    """

    name: str
    _: KW_ONLY
    options: Sequence[Option]
    step: Step
    state: Mapping[str, StateKind] = field(default_factory=dict)
    choices: Mapping[str, Choice | Sequence[str]] = field(default_factory=dict)
    summary: str = "a rule of your own"
    ranks: Collection[int] | None = None  # the numbers of dimensions that it takes, if not all
    # Its library gives another rule the tensors beyond these limits, so they get no cases.
    smallest_side: int = 0
    largest_aspect: float = math.inf
    spellings: tuple[Spelling, ...] = ()
    keyword_order: tuple[str, ...] = ()  # of constructor and snapshots, if not the options'
    keyword_defaults: Mapping[str, object] = field(default_factory=dict)  # likewise
    profiles: tuple[Profile, ...] = (PLAIN,)
    refuses: Callable[[Values], str | None] = lambda values: None  # beyond the domains
    largest_rate: Callable[[Format], float] | None = None  # that a step takes, apart from inf
    takes_sparse: bool = False
    writes_gradients: Callable[[Values], bool] | None = None  # under which options
    setting_keywords: tuple[str, ...] = ()  # data from which a subject makes its own gradients
    class_name: str = ""  # in `steplaw.optim`, if it has a class there
    read_from: str = ""  # the optimizer from whose code it was read
    copies_parameter: bool = False  # into its state, at some time before the first step
    without: Sequence[str] = ()  # features of which it says nothing, as `--without` names them
    # These are set by the methods below, and by loading.
    lacks: tuple[Option, ...] = ()  # options that the step reads, and that are always off
    preset: Mapping[str, str] = field(default_factory=dict)  # choices that the name stands for
    requested: Mapping[str, str] = field(default_factory=dict)  # choices beyond those
    family: str = ""  # the rule whose choices it selects among
    source: str = ""  # file.py:NAME
    is_own: bool = False  # a user's, with no spec behind it

    def __post_init__(self) -> None:
        self._require_a_sound_declaration()
        options = tuple(map(_with_trial_values, self.options, cycle(_DYADIC)))
        vars(self).update(options=options, family=self.family or self.name)
        for name, choice in self.open_choices.items():
            vars(self)["ranks"] = choice.ranks.get(self.chosen[name], self.ranks)

    def _require_a_sound_declaration(self) -> None:
        if not isinstance(self.name, str) or len(self.name.split()) != 1:
            raise ValueError(f"a rule's name must be one word, not {self.name!r}")
        if not all(isinstance(option, Option) for option in self.options):
            raise ValueError(f"options must list Option(...), not {self.options!r}")
        if not isinstance(self.state, Mapping) or not isinstance(self.choices, Mapping):
            raise ValueError("state and choices must be dictionaries, by name")
        for name, values in self.choices.items():
            is_list = isinstance(values, tuple | list) and all(isinstance(x, str) for x in values)
            if not (isinstance(values, Choice) or (is_list and values)):
                raise ValueError(f"the choice {name} must list its values as text, not {values!r}")
        ranks = () if self.ranks is None else self.ranks
        if not isinstance(ranks, Collection) or not all(each in range(6) for each in ranks):
            raise ValueError(f"ranks must list numbers of dimensions up to 5, not {ranks!r}")
        names = [option.name for option in self.options]
        if not names or len(set(names)) < len(names):
            raise ValueError("a rule needs its learning rate as first option, and no name twice")
        for name, kind in self.state.items():
            if kind not in get_args(StateKind):
                raise ValueError(f'{name} must be "like_param", "reduced" or "counter": {kind!r}')
        if self.options[0].is_flag:
            raise ValueError(f"the first option is the learning rate, so {names[0]} is no flag")

    # What its step uses

    @cached_property
    def takes_two_gradients(self) -> bool:
        """The step then has one more argument: the gradient at the previous point."""
        arguments = signature(self.step).parameters.values()
        return sum(each.default is each.empty for each in arguments) == 7

    @cached_property
    def uses(self) -> Uses:
        gradients = 2 if self.takes_two_gradients else 1
        return uses_of(self.step, self.options_type, self._paths(), gradients, self.cell_state)

    def _paths(self) -> Iterator[Path]:
        """A built-in rule is tested, so one path tells enough."""
        switches = [option.name for option in self.options if option.off is not None]
        sets_on = [switches, [], *zip(switches)] if self.is_own else [switches]
        varied = {name: each for name, each in self.open_choices.items() if not each.is_declared}
        others = [{name: value} for name, each in varied.items() for value in each.values]
        dialects = [{}, *others] if self.is_own else [{}]
        counts = {o.name: o.realistic[0] for o in self.options if o.is_count}
        for on, chosen, rank in product(sets_on, dialects, self.ranks or (1, 2)):
            options = {**self.trial_options(on), **counts}
            yield Path(options, self.chosen | chosen, (2, 3, 2, 3, 2)[:rank])

    @property
    def takes_empty(self) -> bool:
        """Tensors without cells have no mean and no aspect ratio."""
        return not self.uses.shapes

    @property
    def takes_groups(self) -> bool:
        return not (self.takes_two_gradients or self.uses.joint_totals)

    def altered(self, step: Step | None = None, **choices: str) -> Self:
        """A copy with another step or any other choices, which is taken to use what this uses."""
        _ = self.uses
        altered = copy(self)
        vars(altered).update(step=step or self.step, chosen=self.chosen | choices)
        return altered

    # Dialects

    @cached_property
    def open_choices(self) -> dict[str, Choice]:
        return {
            name: each if isinstance(each, Choice) else Choice({v: f"{name} is {v}" for v in each})
            for name, each in self.choices.items()
        }

    @property
    def found_choices(self) -> dict[str, Choice]:
        """Those whose values a search can find."""
        return {name: each for name, each in self.open_choices.items() if self._is_found(name)}

    def _is_found(self, name: str) -> bool:
        """A count that the step does not read leaves no mark on the parameters."""
        return not self.open_choices[name].is_declared and (name != "count" or self.uses.count)

    def with_count(self) -> Self:
        """With the choice `count`, which a user's rule need not declare. Its default stays."""
        declared = self.open_choices.get("count", COUNT).values
        if not declared.keys() <= COUNT.values.keys():
            return self
        choice = replace(COUNT, values={**declared, **COUNT.values})
        return replace(self, choices={**self.choices, "count": choice})

    @cached_property
    def unused_options(self) -> frozenset[str]:
        given = (x for name, x in self.open_choices.items() if self.chosen[name] not in x.values)
        return frozenset(name for choice in given for name in choice.replaces)

    @cached_property
    def chosen(self) -> dict[str, str]:
        defaults = {name: next(iter(each.values)) for name, each in self.open_choices.items()}
        return {**defaults, **self.preset, **self.requested}

    def choose(self, **choices: str) -> Self:
        """A dialect of this rule. In a name, an underscore may stand for a hyphen."""
        requested, named = dict(self.requested), replace(self, requested={}).chosen
        for given, value in choices.items():
            name = given if given in self.choices else given.replace("_", "-")
            if name not in self.choices:
                raise ValueError(f"{self.name} has no choice {given!r}{_hint(name, self.choices)}")
            choice = self.open_choices[name]
            if str(value) in choice.values:
                requested[name] = value
            elif choice.spelled_out:
                requested[name] = choice.spelled_out(str(value))
            else:
                raise ValueError(f"{name} cannot be {value!r}{_hint(str(value), choice.values)}")
        differing = {
            n: requested[n] for n in self.choices if requested.get(n, named[n]) != named[n]
        }
        return replace(self, requested=differing)

    def named(self, name: str, summary: str, class_name: str = "", **defaults: float) -> Self:
        """This dialect under a name of its own, and with other defaults."""
        options = [
            replace(o, default=defaults[o.name], automatic=None) if o.name in defaults else o
            for o in self.options
        ]
        renamed = replace(self, name=name, summary=summary, class_name=class_name, options=options)
        return replace(renamed, preset=self.chosen, requested={})

    def dialects(self, on: Collection[str] | None = None) -> Iterator[dict[str, str]]:
        """Every set of choices. Given the options that are `on`, those that a search can tell."""
        values = [
            choice.values
            if on is None or (choice.needs in (None, *on) and self._is_found(name))
            else [self.chosen[name]]
            for name, choice in self.open_choices.items()
        ]
        return (dict(zip(self.choices, each, strict=True)) for each in product(*values))

    @property
    def arguments(self) -> tuple[str, ...]:
        """The words that select it on the command line."""
        flags = (word for name, v in self.requested.items() for word in ("--choose", f"{name}={v}"))
        return (self.source or self.name, *flags)

    @property
    def page(self) -> str:
        """The name of its page in `spec/`. A dialect without a class of its own shares one."""
        return self.name if self.class_name else self.name.partition(".")[0]

    def reference_to(self, clause: str) -> str:
        """`clause` is an anchor on the rule's page, or page#anchor."""
        page, _, anchor = clause.rpartition("#")
        return OWN_RULES if self.is_own and not page else f"spec/{page or self.page}.md#{anchor}"

    @property
    def profile_names(self) -> list[str]:
        return [profile.name for profile in self.profiles]

    @property
    def count(self) -> str:
        return counts.kind_of(self.chosen)

    @property
    def shared_state(self) -> tuple[str, ...]:
        """One number that follows the count is shared where the count is."""
        return self.state_of_kind("follows_count") if self.count != "own" else ()

    # Options

    @property
    def rate(self) -> Option:
        return self.options[0]

    def option(self, name: str) -> Option:
        return next(option for option in self.options if option.name == name)

    def trial_options(self, on: Collection[str], variant: int = 0, dyadic: bool = True) -> Values:
        """Those that can be off are, unless they are `on`."""
        values: dict[str, float | bool] = {}
        for option in self.options:
            listed = option.dyadic if dyadic else option.realistic
            values[option.name] = listed[variant % len(listed)]
            if option.off is not None and option.name not in on:
                values[option.name] = option.off
        return values

    @cached_property
    def assumed(self) -> dict[str, float | bool]:
        """The values of options that a subject does not offer. It must offer the others."""
        return {o.name: o.default for o in self.options[1:] if o.default is not None}

    @cached_property
    def options_type(self) -> type[Options]:
        def member(option: Option) -> tuple[str, type, object]:
            unset = False if option.is_flag else None
            return option.name, object, field(default=unset, metadata={"option": option})

        chosen = "chosen", object, field(default_factory=lambda: self.chosen)
        members = [*map(member, (*self.options, *self.lacks)), chosen]
        return make_dataclass("Options", members, frozen=True)

    def spelled_for(self, keywords: Collection[str], betas: object = None) -> list[Spelling]:
        """How a constructor with these keywords takes the options that are in use.

        `betas` is a value of that keyword, such as its default, from which its length is read.
        """
        spelled = self._spelled(keywords, betas)
        return [each for each in spelled if self.unused_options.isdisjoint(each.options)]

    def _spelled(self, keywords: Collection[str], betas: object = None) -> list[Spelling]:
        chosen: list[Spelling] = []
        covered: set[str] = set()
        for spelling in (*self._as_betas(keywords, betas), *self._all_spellings):
            if spelling.keyword in keywords and covered.isdisjoint(spelling.options):
                chosen.append(spelling)
                covered.update(spelling.options)
        return sorted(chosen, key=lambda each: self.options.index(self.option(each.options[0])))

    def _as_betas(self, keywords: Collection[str], value: object) -> list[Spelling]:
        """beta1 and beta2, and those after them that have no keyword of their own."""
        names = {option.name for option in self.options}
        betas = list(takewhile(names.__contains__, (f"beta{n}" for n in range(1, len(names) + 1))))
        if len(betas) < 2:
            return []
        further = takewhile(lambda name: name not in keywords, betas[2:])
        length = len(value) if isinstance(value, tuple | list) else len(betas)
        return [several("betas", *[*betas[:2], *further][: max(length, 2)])]

    @cached_property
    def upstream_spellings(self) -> list[Spelling]:
        return self._spelled({"betas", *(spelling.keyword for spelling in self._all_spellings)})

    def values_of(self, keywords: Mapping[str, object]) -> dict[str, float | bool]:
        """The options among the keywords, in any spelling. Raises `ValueError` for a wrong type."""
        return {
            name: typed(self.option(name), value)
            for each in self._spelled(keywords, keywords.get("betas"))
            for name, value in zip(each.options, each.decode(keywords[each.keyword]), strict=True)
        }

    def checked(self, keywords: Mapping[str, object]) -> dict[str, object]:
        """All of upstream's keywords, typed. Raises `ValueError` for what upstream refuses."""
        known = [spelling.keyword for spelling in self.upstream_spellings]
        if odd := sorted(keywords.keys() ^ set(known)):
            problem = "has no" if odd[0] in keywords else "needs the"
            raise ValueError(f"{self.name} {problem} option {odd[0]!r}")
        values = self.values_of(keywords)
        if why := self.refusal(values):
            raise ValueError(why)
        if idle := sorted(x for x in self.unused_options if values[x] != self.assumed[x]):
            raise ValueError(f"{idle[0]} has no effect under these choices, so leave it out")
        spelled = spell(self.upstream_spellings, values)
        return {keyword: spelled[keyword] for keyword in self.keyword_order or spelled}

    def refusal(self, values: Values) -> str | None:
        """Why the rule refuses these options, if it does."""
        reasons = (option.refusal(values[option.name]) for option in self.options)
        return next(filter(None, reasons), None) or self.refuses(values)

    @cached_property
    def has_automatic_options(self) -> bool:
        return any(option.automatic for option in self.options)

    def resolved(self, values: Values, fmt: Format) -> Values:
        """For a parameter of that format."""
        if not self.has_automatic_options:
            return values
        left_open = (o for o in self.options if values.get(o.name) == AUTOMATIC)
        return {**values, **{o.name: o.automatic(fmt) for o in left_open if o.automatic}}

    def is_ordinary(self, values: Values) -> bool:
        return all(o.ordinary[0] <= values[o.name] <= o.ordinary[1] for o in self.options)

    @cached_property
    def _all_spellings(self) -> list[Spelling]:
        plain = [Spelling(name, (o.name,)) for o in self.options for name in (o.name, *o.aliases)]
        every = [*self.spellings, *plain]
        return [for_options(each, list(map(self.option, each.options))) for each in every]

    # State

    def state_of_kind(self, *kinds: StateKind) -> tuple[str, ...]:
        return tuple(name for name, each in self.state.items() if each in kinds)

    @cached_property
    def cell_state(self) -> tuple[str, ...]:
        return self.state_of_kind("like_param")

    @cached_property
    def counters(self) -> tuple[str, ...]:
        return self.state_of_kind("counter")

    @cached_property
    def small_state(self) -> tuple[str, ...]:
        """The numbers that a step keeps, other than one for each cell."""
        return self.state_of_kind("reduced", "follows_count")


def _with_trial_values(option: Option, dyadic: tuple[float, ...]) -> Option:
    if option.dyadic and option.realistic:
        return option
    realistic = (option.default,) if option.default else (0.01, 0.1)
    return replace(option, dyadic=option.dyadic or dyadic, realistic=option.realistic or realistic)


def _hint(word: str, known: Collection[str]) -> str:
    if close := get_close_matches(word, known, n=1):
        return f"; did you mean {close[0]}?"
    return f"; there are {', '.join(known)}" if known else "; it has none"
