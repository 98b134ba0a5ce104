"""Finds a rule by its name."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches

from steplaw.errors import CheckError
from steplaw.loading import loaded, name_of
from steplaw.rules import BUILT_IN
from steplaw.rules.options import Spelling, several
from steplaw.rules.rule import Rule
from steplaw.rules.step import guarded


def rule_named(rule: str | Rule, choices: Mapping[str, str] | None = None) -> Rule:
    """A built-in rule by its name, a user's own as "file.py:NAME", or a `Rule` itself.

    Raises `RuleError` for a mistake in its step.
    """
    found = rule if isinstance(rule, Rule) else looked_up(rule)
    is_built_in = found.name in BUILT_IN and BUILT_IN[found.name].step is found.step
    if not found.is_own and (found.source or not is_built_in):
        step, spellings = guarded(found.step, found.state), (*found.spellings, *_tuples(found))
        found = replace(found, is_own=True, step=step, spellings=spellings)
        if found.uses.count or found.counters:  # `uses` takes every path through the step
            found = found.with_count()
    try:
        return found.choose(**choices) if choices else found
    except ValueError as error:
        raise CheckError(str(error)) from error


def relatives_of(rule: Rule) -> list[Rule]:
    """The named rules of its family."""
    return [] if rule.is_own else [each for each in BUILT_IN.values() if each.family == rule.family]


def input_of(rule: Rule) -> tuple[object, ...]:
    """Dialects that differ in this cannot be told apart on the same cases."""
    return rule.spellings, rule.smallest_side, rule.largest_aspect


def looked_up(
    name: str | Callable[..., object], of_an_optimizer: Callable[[], Rule] | None = None
) -> Rule:
    """`of_an_optimizer` gives the rule if the name is of something other than a `Rule`."""
    if isinstance(name, str) and name in BUILT_IN:
        return BUILT_IN[name]
    if isinstance(name, str) and ":" not in name:
        close = get_close_matches(name.lower(), BUILT_IN, n=1)
        hint = f"did you mean {close[0]}?" if close else f"the rules are {', '.join(BUILT_IN)}"
        raise CheckError(f"there is no rule {name!r}; {hint}")
    with loaded(name) as found:
        if not isinstance(found, Rule):
            if of_an_optimizer is None:
                raise CheckError(f"{name} is a {type(found).__name__}, not a steplaw.Rule")
            found = of_an_optimizer()
        return replace(found, source=name_of(name), preset=found.chosen, requested={})


def _tuples(rule: Rule) -> Iterator[Spelling]:
    """Options with the aliases nus[0] and nus[1] may be taken as one keyword, nus."""
    places: dict[str, dict[int, str]] = {}
    for option in rule.options:
        for alias in option.aliases:
            if found := re.fullmatch(r"(\w+)\[(\d+)]", alias):
                places.setdefault(found[1], {})[int(found[2])] = option.name
    for keyword, names in places.items():
        if sorted(names) != list(range(len(names))):
            raise CheckError(f"the aliases {keyword}[n] must count from 0, with no gap")
        yield several(keyword, *(names[n] for n in range(len(names))))
