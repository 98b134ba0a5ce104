"""Finds a rule by its name."""

from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches

from steplaw.errors import CheckError
from steplaw.loading import loaded
from steplaw.rules import BUILT_IN
from steplaw.rules.rule import Rule
from steplaw.rules.step import guarded


def rule_named(rule: str | Rule, choices: Mapping[str, str] | None = None) -> Rule:
    """A built-in rule by its name, a user's own as "file.py:NAME", or a `Rule` itself.

    Raises `RuleError` for a mistake in its step.
    """
    found = rule if isinstance(rule, Rule) else _found(rule)
    is_built_in = found.name in BUILT_IN and BUILT_IN[found.name].step is found.step
    if not found.is_own and (found.source or not is_built_in):
        found = replace(found, is_own=True, step=guarded(found.step, found.state))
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


def _found(name: str) -> Rule:
    if name in BUILT_IN:
        return BUILT_IN[name]
    if ":" not in name:
        close = get_close_matches(name.lower(), BUILT_IN, n=1)
        hint = f"did you mean {close[0]}?" if close else f"the rules are {', '.join(BUILT_IN)}"
        raise CheckError(f"there is no rule {name!r}; {hint}")
    with loaded(name) as rule:
        if not isinstance(rule, Rule):
            raise CheckError(f"{name} is a {type(rule).__name__}, not a steplaw.Rule")
        return replace(rule, source=name, preset=rule.chosen, requested={})
