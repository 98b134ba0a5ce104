"""What the user has said of an optimizer."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

from steplaw.errors import CheckError
from steplaw.numbers.precision import UNDECLARED, Precision
from steplaw.rules.rule import Rule
from steplaw.subjects.state_names import COUNTER
from steplaw.tracing import RuleName, rule_of

if TYPE_CHECKING:
    from torch import Tensor as TorchTensor

Rules: TypeAlias = RuleName | Sequence[RuleName]
StateSources: TypeAlias = Mapping[str, "str | Callable[[TorchTensor], TorchTensor]"]


@dataclass(frozen=True)
class Claims:
    rules: Sequence[Rule] = ()  # one for all groups, or one for each
    precision: Precision = UNDECLARED
    state: StateSources = field(default_factory=dict)
    options: Mapping[str, object] = field(default_factory=dict)


def claims_of(
    rule: Rules | None,
    choices: Mapping[str, str] | None,
    state: StateSources | None,
    options: Mapping[str, object] | None,
) -> Claims:
    for name, words in {"choices": choices, "state": state, "options": options}.items():
        if not isinstance(words, Mapping | None):
            raise CheckError(f"{name} must be a dictionary, not {words!r}")
        if words and not rule:
            raise CheckError(f"{name}=... speaks of a rule, so give rule=... too")
    listed = [rule] if isinstance(rule, str | Rule) or callable(rule) else list(rule or ())
    claims = Claims(
        _chosen(listed, choices or {}), state={**(state or {})}, options={**(options or {})}
    )
    _require_sound(claims)
    return claims


def _chosen(listed: list[RuleName], choices: Mapping[str, str]) -> list[Rule]:
    """Of several rules, a choice goes to each that has that value."""
    rules = [rule_of(each) for each in listed]

    def takes(rule: Rule, name: str) -> bool:
        return name in rule.choices and choices[name] in rule.open_choices[name].values

    return [
        rule_of(
            rule,
            {
                n: x
                for n, x in choices.items()
                if takes(rule, n) or not any(takes(r, n) for r in rules)
            },
        )
        for rule in rules
    ]


def _require_sound(claims: Claims) -> None:
    for rule in claims.rules:
        is_together = rule.uses.joint_totals or rule.takes_two_gradients
        if is_together or rule.takes_sparse or rule.setting_keywords:
            raise CheckError(
                f"cannot audit against {rule.name}, which does not treat each tensor alone"
            )
    names = " or ".join(dict.fromkeys(rule.name for rule in claims.rules))
    known = dict.fromkeys([*(name for rule in claims.rules for name in rule.state), COUNTER])
    for name, source in claims.state.items():
        if name not in known:
            raise CheckError(f"{names} has no state {name!r}; it has {', '.join(known)}")
        if not (isinstance(source, str) or callable(source)):
            raise CheckError(f"state[{name!r}] must be a key, or a function of the parameter")
    for keyword in claims.options:
        if not any(rule.spelled_for([keyword]) for rule in claims.rules):
            offered = dict.fromkeys(each.name for rule in claims.rules for each in rule.options)
            raise CheckError(f"{names} has no option {keyword!r}; it has {', '.join(offered)}")
