"""Says what each argument of a step function stands for."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping
from difflib import get_close_matches
from functools import cached_property

from steplaw.errors import CheckError, WrongRuleError
from steplaw.rules.rule import Rule
from steplaw.subjects.functions import names
from steplaw.subjects.functions.names import OPTION_OF, ROLE_OF, ROLES, Role
from steplaw.subjects.keywords import Keywords
from steplaw.subjects.state_names import USUAL_NAMES

_COLLECTING = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_KEPT_ROLES = (Role.MASTER, Role.COMPENSATION, Role.STATE_STEPS)


def is_step_function(target: object, mapped: Mapping[str, str]) -> bool:
    """Any function that names a gradient is one, and so is any that `--map` is given for."""
    if isinstance(target, type) or not callable(target):
        return False
    try:
        listed = inspect.signature(target).parameters
    except ValueError:  # compiled code may have no signature
        return False
    words = (word.lower() for name in listed for word in names.readings(name))
    return bool(mapped) or any(ROLE_OF.get(word) is Role.GRADIENT for word in words)


class Arguments:
    """Each of `options`, `state` and `roles` maps the function's own names to their meanings.

    What `--map` names is placed first, then the spec's names, and then the short ones.
    """

    def __init__(
        self,
        rule: Rule,
        subject: str,
        function: Callable[..., object],
        given: Mapping[str, object],
        mapped: Mapping[str, str],
    ) -> None:
        self._rule, self._subject, self._given, self._mapped = rule, subject, given, mapped
        listed = inspect.signature(function).parameters.values()
        self._named = {each.name: each for each in listed if each.kind not in _COLLECTING}
        # A wrapper may hide the names, so all that can be is given by position.
        self._by_position = [
            x.name for x in listed if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)
        ]
        self._takes_any = any(each.kind is each.VAR_KEYWORD for each in listed)
        if absent := sorted(mapped.keys() - self._named.keys()):
            known = ", ".join(self._named)
            raise CheckError(f"--map names {absent[0]}, but the arguments of {subject} are {known}")
        self.options: dict[str, str] = {}
        self.state: dict[str, str] = {}
        self.roles: dict[str, Role] = {}
        self.shown_state: dict[str, str] = {}  # a short name may stand for another form of it
        self._place([*mapped])
        self._place([name for name in self._named if name not in mapped])
        self._require_all_placed()
        tensors = (self.name_of(Role.PARAMETER), self.name_of(Role.GRADIENT))
        self.zero_d = [x for x in (*self.options, *self.roles) if self._wants_a_tensor(x)]
        self.takes_lists = all(names.is_plural(mapped.get(name, name)) for name in tensors)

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

    @cached_property
    def kept(self) -> list[str]:
        """The arrays that last from step to step, beside the parameter, in their order."""
        return [n for n in self._named if n in self.state or self.roles.get(n) in _KEPT_ROLES]

    @property
    def annotated_library(self) -> str | None:
        """That whose arrays the parameter is declared to be."""
        annotation = self._annotation(self.name_of(Role.PARAMETER))
        return "jax" if "jax" in annotation else "torch" if "Tensor" in annotation else None

    def name_of(self, role: Role) -> str:
        return next(name for name, each in self.roles.items() if each is role)

    def is_a_list(self, name: str) -> bool:
        """Of a number that each tensor has, such as its count."""
        return self.takes_lists and names.is_plural(self._mapped.get(name, name))

    def _wants_a_tensor(self, name: str) -> bool:
        """Of a number: by its annotation, or else by a name such as `lr_t`."""
        annotation = self._annotation(name)
        if re.search(r"\b(float|int|bool)\b", annotation):
            return False
        return bool(re.search("Tensor|Array|ndarray", annotation)) or names.names_a_tensor(name)

    def may_be_none(self, name: str) -> bool:
        is_declared = re.search(r"\b(None|Optional)\b", self._annotation(name))
        return bool(is_declared) or self._named[name].default is None

    def with_own_names(self, keywords: Mapping[str, object]) -> dict[str, object]:
        """`keywords` are the options, as the rule spells them, and what `--with` has fixed."""
        own_name = {keyword: name for name, keyword in self.options.items()}
        return {own_name.get(keyword, keyword): value for keyword, value in keywords.items()}

    def bound(self, values: Mapping[str, object]) -> tuple[list[object], dict[str, object]]:
        by_name = dict(values)
        return [by_name.pop(n, self._named[n].default) for n in self._by_position], by_name

    def understood(self) -> dict[str, str]:
        return {name: self._meaning(name) for name in self._named}

    def _annotation(self, name: str) -> str:
        return str(self._named[name].annotation)

    def _meaning(self, name: str) -> str:
        if name in self._given:
            return f"fixed at {self._given[name]!r}"
        if name in self.options:
            spellings = self.keywords.spellings(self._rule)
            [spelling] = (each for each in spellings if each.keyword == self.options[name])
            meaning = " and ".join(f"the option {each}" for each in spelling.options)
            return f"{meaning}, as a 0-d tensor" if name in self.zero_d else meaning
        if name not in self.state and name not in self.roles:
            return "left at its default"
        role = self.roles.get(name)
        meaning = role.value if role else f"the state {self.state[name]}"
        is_tensor = name in self.kept or role in (Role.PARAMETER, Role.GRADIENT)
        is_list = self.is_a_list(name) or (self.takes_lists and is_tensor)
        return f"{meaning}, in a list" if is_list else meaning

    def _place(self, arguments: list[str]) -> None:
        words = {name: names.readings(self._mapped.get(name, name)) for name in arguments}
        for name in arguments:
            self._place_option(name, words[name][:2])
        for name in self._unplaced(arguments):
            if state := next((x for x in words[name] if x in self._free_state()), None):
                self.state[name] = self.shown_state[name] = state
        for name in self._unplaced(arguments):
            self._place_role(name, words[name])
        for name in (each for each in arguments if not self._is_placed(each)):
            short = [x.lower() for x in words[name][:2]]
            self._place_option(name, [*short, *(OPTION_OF[x] for x in short if x in OPTION_OF)])
        for name in self._unplaced(arguments):
            short = [x.lower() for x in words[name]]
            meant = (
                n for x in short for n in self._free_state() if x in (n, *USUAL_NAMES.get(n, ()))
            )
            if state := next(meant, None):
                self.state[name] = state

    def _place_option(self, name: str, keywords: list[str]) -> None:
        """As the first of these keywords that spells options which no other argument has."""
        placed = list(self.options.values())
        for keyword in keywords:
            if len(self._rule.spelled_for([*placed, keyword])) > len(placed):
                self.options[name] = keyword
                return

    def _place_role(self, name: str, words: list[str]) -> None:
        for word in words:
            role = Role.COUNT if word in self._rule.counters else ROLE_OF.get(word.lower())
            is_given = role is not Role.PREVIOUS_GRADIENT or self._rule.takes_two_gradients
            if role and is_given and role not in self.roles.values():
                self.roles[name] = role
                return

    def _free_state(self) -> list[str]:
        return [
            n for n in self._rule.state if n not in (*self._rule.counters, *self.state.values())
        ]

    def _is_placed(self, name: str) -> bool:
        return name in self.options or name in self.state or name in self.roles

    def _unplaced(self, among: Collection[str] | None = None) -> list[str]:
        listed = self._named if among is None else among
        return [name for name in listed if not self._is_placed(name) and name not in self._given]

    def _fixed(self) -> list[str]:
        return [name for name in self._named if name in self._given and name not in self.options]

    def _require_all_placed(self) -> None:
        rule, needed = self._rule, [Role.PARAMETER, Role.GRADIENT]
        meanings = ["p", "g", "t", *(option.name for option in rule.options), *rule.state]
        roles = f"the roles of {rule.name} are {', '.join(meanings)}"
        for name in self._unplaced(self._mapped):
            why = f"{self._mapped[name]} is no role, or another argument has it"
            raise WrongRuleError(f"--map cannot place {name}: {why}; {roles}")
        if rule.takes_two_gradients:
            needed.append(Role.PREVIOUS_GRADIENT)
        for role in needed:
            if role not in self.roles.values():
                advice = f"give --map ARGUMENT={ROLES[role].split()[0]}"
                raise WrongRuleError(f"{self._subject} has no argument for {role.value}: {advice}")
        for name in self._unplaced():
            if self._named[name].default is inspect.Parameter.empty:
                placed = {*self.options.values(), *self.state.values()}
                guess = get_close_matches(name, [x for x in meanings if x not in placed], n=1)
                raise WrongRuleError(
                    f"{self._subject} has the argument {name}, which steplaw cannot place: give "
                    f"--map {name}={guess[0] if guess else 'ROLE'} or --with {name}=VALUE; {roles}"
                )
