"""Says what each argument of a step function stands for."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any

from steplaw.errors import WrongRuleError
from steplaw.rules.rule import Rule
from steplaw.subjects.functions.names import OPTIONS, ROLES, Role
from steplaw.subjects.keywords import Keywords
from steplaw.subjects.state_names import USUAL_NAMES

_ROLE_OF = {name: role for role, names in ROLES.items() for name in names.split()}
_COLLECTING = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def names_a_gradient(target: object) -> bool:
    if isinstance(target, type) or not callable(target):
        return False
    try:
        names = inspect.signature(target).parameters
    except ValueError:  # compiled code may have no signature
        return False
    return any(_ROLE_OF.get(name.lower()) is Role.GRADIENT for name in names)


class Arguments:
    """Each of `options`, `state` and `roles` maps the function's own names to their meanings.

    The spec's names are placed first, then the short ones.
    """

    def __init__(self, rule: Rule, subject: str, function: Any, given: Mapping[str, Any]) -> None:
        self._rule, self._given, self._signature = rule, given, inspect.signature(function)
        listed = self._signature.parameters.values()
        self._named = {each.name: each for each in listed if each.kind not in _COLLECTING}
        # A wrapper may hide the names, so all that can be is given by position.
        self._by_position = [
            x.name for x in listed if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)
        ]
        self._takes_any = any(each.kind is each.VAR_KEYWORD for each in listed)
        self.options = {each.keyword: each.keyword for each in rule.spelled_for(self._named)}
        self.state: dict[str, str] = {}
        self.roles: dict[str, Role] = {}
        states = [name for name in rule.state if name not in rule.counters]
        self.state = {name: name for name in self._unplaced() if name in states}
        self.shown_state = tuple(self.state)  # a short name may stand for another form of it
        self._place_roles()
        taken = {name for each in rule.spelled_for(self.options) for name in each.options}
        plain = [each.keyword for each in rule.spelled_for([o.name for o in rule.options])]
        self.options |= self._by_short_name([n for n in plain if n not in taken], OPTIONS)
        self.state |= self._by_short_name([n for n in states if n not in self.state], USUAL_NAMES)
        self._require_all_placed(subject)

    @property
    def keywords(self) -> Keywords:
        return Keywords(
            frozenset({*self.options.values(), *self._unplaced(), *self._fixed()}),
            takes_any=self._takes_any,
            defaults={
                self.options.get(name, name): self._named[name].default
                for name in (*self.options, *self._unplaced())
                if self._named[name].default is not inspect.Parameter.empty
            },
        )

    @property
    def scaling(self) -> frozenset[str]:
        roles = {Role.GRAD_SCALE, Role.FOUND_INF} & set(self.roles.values())
        return frozenset(role.name.lower() for role in roles)

    @property
    def kept(self) -> list[str]:
        """The arrays that last from step to step, beside the parameter, in their order."""
        hidden = (Role.MASTER, Role.COMPENSATION)
        return [n for n in self._named if n in self.state or self.roles.get(n) in hidden]

    def bound(
        self, values: Mapping[str, Any], keywords: Mapping[str, object]
    ) -> tuple[list[object], dict[str, object]]:
        """`keywords` are the options, as the rule spells them, and what `--with` has fixed."""
        own_name = {keyword: name for name, keyword in self.options.items()}
        supplied = {**values, **{own_name.get(k, k): value for k, value in keywords.items()}}
        first = [supplied.pop(name, self._named[name].default) for name in self._by_position]
        return first, supplied

    def understood(self) -> dict[str, str]:
        return {name: self._meaning(name) for name in self._named}

    def _meaning(self, name: str) -> str:
        if name in self._given:
            return f"fixed at {self._given[name]!r}"
        if name in self.roles:
            return self.roles[name].value
        if name in self.state:
            return f"the state {self.state[name]}"
        if name in self.options:
            [spelling] = self._rule.spelled_for([self.options[name]])
            return " and ".join(f"the option {each}" for each in spelling.options)
        return "left at its default"

    def _place_roles(self) -> None:
        for name in self._unplaced():
            role = Role.COUNT if name in self._rule.counters else _ROLE_OF.get(name.lower())
            is_given = role is not Role.PREVIOUS_GRADIENT or self._rule.takes_two_gradients
            if role and is_given and role not in self.roles.values():
                self.roles[name] = role

    def _by_short_name(
        self, free: Collection[str], short: Mapping[str, list[str]]
    ) -> dict[str, str]:
        placed: dict[str, str] = {}
        fixed = self._fixed() if short is OPTIONS else []
        for name in [*self._unplaced(), *fixed]:
            fitting = (n for n in free if name.lower() in (n, *short.get(n, ())))
            if meaning := next((n for n in fitting if n not in placed.values()), None):
                placed[name] = meaning
        return placed

    def _unplaced(self) -> list[str]:
        placed = {*self.options, *self.state, *self.roles, *self._given}
        return [name for name in self._named if name not in placed]

    def _fixed(self) -> list[str]:
        return [name for name in self._named if name in self._given and name not in self.options]

    def _require_all_placed(self, subject: str) -> None:
        rule, needed = self._rule, [Role.PARAMETER, Role.GRADIENT]
        if rule.takes_two_gradients:
            needed.append(Role.PREVIOUS_GRADIENT)
        for role in needed:
            if role not in self.roles.values():
                names = " or ".join(ROLES[role].split()[:2])
                raise WrongRuleError(f"{subject} has no argument for {role.value}: call it {names}")
        for name in self._unplaced():
            if self._named[name].default is inspect.Parameter.empty:
                known = ", ".join([*(option.name for option in rule.options), *rule.state])
                raise WrongRuleError(
                    f"{subject} has the argument {name}, which steplaw cannot place: give it as "
                    f"--with {name}=VALUE, or rename it after an option or a state of {rule.name} "
                    f"({known})"
                )
