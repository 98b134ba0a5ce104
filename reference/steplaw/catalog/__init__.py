"""Makes any rule ready for the oracle, and adds the faults that are known of the built-in ones.

A rule needs no module here: every rule gets the general faults, its choices, and edits of its step.
"""

from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from difflib import get_close_matches
from functools import cache
from typing import Any

from steplaw.catalog import (
    adagrad,
    adam,
    muon,
    newer,
    regression,
    rmsprop,
    sgd,
    sgd_dialects,
    storm,
    storm_caffe2,
)
from steplaw.errors import CheckError
from steplaw.optim.reference import reference_class
from steplaw.oracle.cases import checks_for
from steplaw.oracle.loading import loaded
from steplaw.oracle.rule import CheckedRule
from steplaw.rules import BUILT_IN
from steplaw.rules.rule import Rule
from steplaw.rules.trial import guarded, needs_of

_MODULES = (sgd, sgd_dialects, storm, storm_caffe2, regression, adam, adagrad, rmsprop, newer, muon)
# For a family of rules: more fields of its `CheckedRule`, and how to adapt the general checks.
_KNOWN: dict[str, dict[str, Any]] = {k: v for module in _MODULES for k, v in module.KNOWN.items()}


def checked(rule: Rule) -> CheckedRule:
    """Raises `RuleError` for a mistake in the rule."""
    needs, built_in = needs_of(rule), BUILT_IN.get(rule.name)
    has_spec = built_in is not None and built_in.step is rule.step and not rule.source
    relatives = tuple(r for r in BUILT_IN.values() if has_spec and r.family == rule.family)
    known = dict(_KNOWN.get(rule.family, {}) if has_spec else {})
    checks_from = known.pop("checks_from", tuple)
    derived = {
        "needs": needs,
        "step": rule.step if has_spec else guarded(rule),
        "checks": checks_from(checks_for(rule, needs)),
        "reference": reference_class(rule),
        "has_spec": has_spec,
        "relatives": relatives,
        **known,
        "likenesses": {**dict(_likenesses(rule, relatives, known)), **known.get("likenesses", {})},
    }
    declared = {field.name: getattr(rule, field.name) for field in fields(Rule)}
    return CheckedRule(**declared | derived)


def _likenesses(
    rule: Rule, relatives: tuple[Rule, ...], known: dict[str, Any]
) -> Iterator[tuple[str, str]]:
    for name, choice in rule.open_choices.items():
        for value in choice.values:
            if alike := [each.name for each in relatives if each.chosen[name] == value]:
                id = f"{name}-{value}"
                yield known.get("released_ids", {}).get(id, id), ", ".join(alike[:3])


@cache
def _built_in(name: str) -> CheckedRule:
    return checked(BUILT_IN[name])


class _BuiltIn(Mapping[str, CheckedRule]):
    """Each is made when it is first asked for."""

    def __getitem__(self, name: str) -> CheckedRule:
        return _built_in(name)

    def __iter__(self) -> Iterator[str]:
        return iter(BUILT_IN)

    def __len__(self) -> int:
        return len(BUILT_IN)


RULES: Mapping[str, CheckedRule] = _BuiltIn()


def rule_named(rule: str | Rule, choices: Mapping[str, str] | None = None) -> CheckedRule:
    """A built-in rule by its name, a user's own as "file.py:NAME", or a `Rule` itself."""
    if isinstance(rule, str) and rule in BUILT_IN and not choices:
        return RULES[rule]
    try:
        return checked((rule if isinstance(rule, Rule) else _found(rule)).choose(**choices or {}))
    except ValueError as error:
        raise CheckError(str(error)) from error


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
