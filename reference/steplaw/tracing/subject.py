"""The code that is to be read: its kind, and which of its keywords are symbols."""

import inspect
import math
import re
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from steplaw.errors import CheckError
from steplaw.subjects.functions.names import ROLE_OF, Role, is_plural, readings
from steplaw.tracing import jaxprs
from steplaw.tracing.machines import (
    Keywords,
    Kind,
    OfAClass,
    OfAFunction,
    OfPyTorch,
    Roles,
    in_torch,
    signature_of,
    uses_torch,
)

REQUIRED = inspect.Parameter.empty
_RENAMED = {"learning_rate": "lr", "epsilon": "eps"}
_RENAMED |= {form.format(n): f"beta{n}" for form in ("b{}", "beta_{}") for n in range(1, 10)}
# Their defaults are often written as whole numbers, or left out.
_REAL = re.compile(
    r"(base_)?lr|eta|(lr_|weight_)?decay|wd|momentum|dampening|eps|beta\d?|alpha|rho|"
    r"initial_accumulator_value"
)
_IF_REQUIRED = {"lr": 0.01, "eps": 1e-8, "beta2": 0.999, "weight_decay": 0.0, "wd": 0.0}


@dataclass(frozen=True)
class Subject:
    name: str
    target: object
    kind: Kind
    given: Keywords = field(default_factory=dict)  # by the user, or where a symbol will not do

    @cached_property
    def spelled(self) -> dict[str, tuple[str, ...]]:
        """The keywords that are symbols, each with its options. The learning rate is first."""
        found: dict[str, tuple[str, ...]] = {}
        for keyword, default in self.kind.defaults.items():
            name = _RENAMED.get(keyword, keyword)
            annotation = self.kind.annotations.get(keyword, "")
            may_be_a_count = type(default) is int and re.search(r"\bint\b", annotation)
            is_real = _REAL.fullmatch(name) or ("float" in annotation and not may_be_a_count)
            if keyword in self.given or keyword == "chosen":
                continue
            is_open = default is REQUIRED or (type(default) is int and default >= 0)
            if self.is_tuple(keyword):
                stem = "beta" if keyword == "betas" else keyword
                length = 2 if default is REQUIRED else len(default)
                found[keyword] = tuple(f"{stem}{n + 1}" for n in range(length))
            elif name == "lr" or _is_an_option(default) or (is_real and is_open):
                found[keyword] = (name,)
        if ("lr",) not in found.values():
            raise CheckError("it has no lr or learning_rate that can be a symbol")
        taken = [name for names in found.values() for name in names]
        unique = {k: x for k, x in found.items() if k == "betas" or taken.count(x[0]) == 1}
        return dict(sorted(unique.items(), key=lambda each: each[1] != ("lr",)))

    def is_tuple(self, keyword: str) -> bool:
        """Of options."""
        default = self.kind.defaults[keyword]
        if isinstance(default, tuple | list):
            return bool(default) and all(map(_is_an_option, default))
        return keyword == "betas" and default is REQUIRED

    @cached_property
    def defaults(self) -> dict[str, float | None]:
        """Of the options."""
        found: dict[str, float | None] = {}
        for keyword, names in self.spelled.items():
            default = self.kind.defaults[keyword]
            listed = default if isinstance(default, tuple | list) else [default] * len(names)
            numbers = (float(x) if isinstance(x, int | float) else None for x in listed)
            found.update(zip(names, numbers, strict=True))
        return found

    @property
    def usual(self) -> dict[str, float]:
        """The defaults, and usual values where there are none."""
        listed = self.defaults.items()
        return {name: _IF_REQUIRED.get(name, 0.9) if x is None else x for name, x in listed}

    @property
    def fixed(self) -> dict[str, object]:
        """The other keywords. The formula holds only for these values."""
        others = {k: x for k, x in self.kind.defaults.items() if k not in self.spelled}
        return {k: x for k, x in {**others, **self.given}.items() if x is not REQUIRED}

    def keywords(self, value_of: Callable[[str], object]) -> dict[str, Any]:
        values = {keyword: tuple(map(value_of, names)) for keyword, names in self.spelled.items()}
        return {**self.given, **{k: x if self.is_tuple(k) else x[0] for k, x in values.items()}}

    def with_numbers_for(self, options: Collection[str]) -> "Subject":
        usual = self.keywords(self.usual.__getitem__)
        fixed = {k: usual[k] for k, names in self.spelled.items() if set(names) & set(options)}
        return replace(self, given={**self.given, **fixed})


def _is_an_option(default: object) -> bool:
    return type(default) is float and 0 <= default < math.inf


def subject_of(name: str, target: Any, given: Keywords) -> Subject:
    torch = sys.modules.get("torch")
    if not isinstance(target, type) and callable(target):
        return Subject(name, target, _kind_of_function(target, given), given)
    if not isinstance(target, type) or not hasattr(target, "step"):
        raise CheckError(
            f"it is a {type(target).__name__}, and neither a steplaw.Rule nor an optimizer"
        )
    is_pytorchs = torch and issubclass(target, torch.optim.Optimizer)
    build = partial(OfPyTorch if is_pytorchs else OfAClass, target)
    kind = Kind(build, *signature_of(target, skip=1))
    return Subject(
        name, target, in_torch(kind) if is_pytorchs or uses_torch(target) else kind, given
    )


def _kind_of_function(target: Any, given: Mapping[str, object]) -> Kind:
    defaults, annotations = signature_of(target, skip=0)
    plural = {ROLE_OF.get(readings(name)[-1]): name for name in defaults if is_plural(name)}
    single = {ROLE_OF.get(name.lower()): name for name in reversed(defaults)}
    takes_lists = Role.GRADIENT in plural.keys() - single.keys()
    named = single | plural if takes_lists else single
    jax = sys.modules.get("jax")
    if Role.GRADIENT not in named and jax and defaults.keys() & {"lr", "learning_rate"}:
        build = partial(jaxprs.OfOptax, target)
        return Kind(build, defaults, annotations, is_python=False)
    if not {Role.PARAMETER, Role.GRADIENT} <= named.keys():
        raise CheckError("it is a function, but its arguments name no parameter p and gradient g")
    placed = [named.get(role) for role in (Role.PARAMETER, Role.GRADIENT, Role.COUNT)]
    state = [
        name
        for name, default in defaults.items()
        if default is REQUIRED
        and name not in (*placed, *given, "betas")
        and not (_REAL.fullmatch(_RENAMED.get(name, name)) or "'float'" in annotations[name])
    ]
    lists = [name for name in filter(None, [*placed, *state]) if takes_lists and is_plural(name)]
    counts = [name for name in state if name == named.get(Role.STATE_STEPS)]
    roles = Roles(named[Role.PARAMETER], named[Role.GRADIENT], placed[2], state, counts, lists)
    options = {name: x for name, x in defaults.items() if name not in (*placed, *state)}
    modules = [x for x in inspect.unwrap(target).__globals__.values() if inspect.ismodule(x)]
    if jax and any(each in (jax, jax.numpy) for each in modules):
        build_in_jax = partial(OfAFunction, partial(jaxprs.call, target), roles)
        return Kind(build_in_jax, options, annotations, from_numpy=jax.numpy.array, is_python=False)
    kind = Kind(partial(OfAFunction, target, roles), options, annotations)
    return in_torch(kind) if uses_torch(target) else kind
