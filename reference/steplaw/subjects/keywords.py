"""Which keywords something takes, and which of a rule's options that amounts to."""

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from reprlib import repr as brief

from steplaw.cases.case import Values
from steplaw.errors import CheckError
from steplaw.rules import BUILT_IN
from steplaw.rules.options import Spelling, typed
from steplaw.rules.rule import Rule

_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


@dataclass(frozen=True)
class Keywords:
    named: frozenset[str] = frozenset()
    required: frozenset[str] = frozenset()
    takes_any: bool = False
    defaults: Mapping[str, object] = field(default_factory=dict)

    def spellings(self, rule: Rule) -> list[Spelling]:
        """Bare `**options` is taken to offer everything, as upstream spells it."""
        named = rule.spelled_for(self.named, self.defaults.get("betas"))
        if named or not self.takes_any:
            return named
        return rule.spelled_for([each.keyword for each in rule.upstream_spellings])

    def other_defaults(self, rule: Rule, spellings: Iterable[Spelling]) -> dict[str, float | bool]:
        """Of the options whose default is not the rule's."""
        found: dict[str, float | bool] = {}
        for keyword in {each.keyword for each in spellings} & self.defaults.keys():
            with suppress(TypeError, ValueError):  # such as None, which may mean anything
                found |= rule.values_of({keyword: self.defaults[keyword]})
        known = (o for o in rule.options if o.name in found and o.default is not None)
        return {o.name: found[o.name] for o in known if found[o.name] != o.default}

    def switches(self, placed: Collection[str]) -> dict[str, object]:
        """The other keywords that are on by default, each with the usual value for off."""
        others = {name: x for name, x in self.defaults.items() if name not in placed}
        return {
            n: False if x is True else None
            for n, x in others.items()
            if x and isinstance(x, bool | float)
        }

    def among(self, spellings: list[Spelling]) -> list[Spelling]:
        return [each for each in spellings if self.takes_any or each.keyword in self.named]


def keywords_of(function: Callable[..., object], skip: int) -> Keywords:
    """After `skip` positional parameters. A class with `**kwargs` takes what its bases name."""
    try:
        listed = list(inspect.signature(function).parameters.values())
    except ValueError:  # compiled code may have no signature
        return Keywords(takes_any=True)
    own = [each for each in listed[skip:] if each.kind in _BY_NAME]
    named = frozenset(each.name for each in own)
    required = frozenset(each.name for each in own if each.default is each.empty)
    takes_any = any(each.kind is each.VAR_KEYWORD for each in listed)
    constructors = [base for base in getattr(function, "__mro__", ()) if "__init__" in vars(base)]
    defaults = {each.name: each.default for each in own if each.name not in required}
    if takes_any and len(constructors) > 2:  # the last is `object`
        inherited = keywords_of(constructors[1], skip)
        named, defaults = named | inherited.named, {**inherited.defaults, **defaults}
    return Keywords(named, required, takes_any, defaults)


def options_of(spellings: Collection[Spelling]) -> frozenset[str]:
    return frozenset(name for spelling in spellings for name in spelling.options)


def fixed_options(rule: Rule, spellings: list[Spelling], given: Mapping[str, object]) -> Values:
    """The rule's options among the keywords that a user has fixed."""
    fixed: dict[str, float | bool] = {}
    for spelling in spellings:
        if spelling.keyword in given:
            value = given[spelling.keyword]
            try:
                for name, part in zip(spelling.options, spelling.decode(value), strict=True):
                    fixed[name] = typed(rule.option(name), part)
            except (TypeError, ValueError) as error:
                why = f"{spelling.keyword} cannot be {brief(value)}: {error}"
                for name, choice in rule.open_choices.items():
                    if set(spelling.options) & set(choice.replaces):
                        why += f"; for any other form, see --choose {name} in `steplaw rules`"
                raise CheckError(why) from error
    return fixed


def foreign_options(rule: Rule, named: Collection[str]) -> Iterator[str]:
    """Says so if the keywords are rather those of another rule."""

    def taken(each: Rule) -> set[str]:
        return {spelling.keyword for spelling in each.spelled_for(named)}

    best = max(BUILT_IN.values(), key=lambda each: len(taken(each)))
    if len(taken(best)) > len(taken(rule)):
        foreign = ", ".join(sorted(taken(best) - taken(rule)))
        yield f"{foreign}: options of {best.name}, not of {rule.name}; try `steplaw identify`"
