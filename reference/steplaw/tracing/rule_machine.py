"""A rule as one more optimizer whose formula can be read."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from steplaw.numbers.arithmetic import Arithmetic
from steplaw.numbers.arrays import Array
from steplaw.numbers.formats import FLOAT32
from steplaw.rules.options import AUTOMATIC, lift
from steplaw.rules.rule import Rule
from steplaw.tracing.machines import Keywords, Kind, Machine
from steplaw.tracing.nodes import make
from steplaw.tracing.paths import refuse
from steplaw.tracing.subject import Subject
from steplaw.tracing.symbols import NUMPY, Tensor, apply, cellwise, is_tensor, node_of


def values_for(rule: Rule, keywords: Keywords) -> dict[str, Any]:
    """The rule's options, from an optimizer's keywords. They may be symbols."""
    values: dict[str, Any] = dict(rule.assumed)
    for spelling in rule.spelled_for(keywords, keywords.get("betas")):
        decoded = spelling.decode(keywords[spelling.keyword])
        for name, value in zip(spelling.options, decoded, strict=True):
            values[name] = rule.option(name).off if value is None else value
    automatic = (o for o in rule.options if o.automatic and values[o.name] is AUTOMATIC)
    return values | {o.name: o.automatic(FLOAT32) for o in automatic if o.automatic}


def as_subject(rule: Rule, like: Subject) -> Subject:
    """It takes that subject's keywords, so that the two formulas have the same symbols."""
    kind = Kind(partial(_OfARule, rule, like.fixed), like.kind.defaults, like.kind.annotations)
    return replace(like, name=rule.name, target=None, kind=kind)


def _tensor(value: Any) -> Tensor:
    return value if is_tensor(value) else Tensor(node_of(value), (), NUMPY)


def _operation(name: str) -> Any:
    return lambda self, *operands: _tensor(apply(name, *operands))


class _OnSymbols(Arithmetic[Any]):
    sqrt, maximum, minimum = map(_operation, ("sqrt", "maximum", "minimum"))
    power = real_power = _operation("pow")
    sign, absolute, total = map(_operation, ("sign", "abs", "sum"))
    matrix_product, transposed = map(_operation, ("matmul", "mT"))

    def scalar(self, value: float) -> Tensor:
        return _tensor(value)

    def inverse_cbrt(self, x: Any) -> Any:
        return cellwise(partial(make, "inverse_cbrt"), x)

    def select(self, test: Any, if_positive: Any, otherwise: Any) -> Any:
        return apply("where", test > 0, if_positive, otherwise)

    def sum(self, terms: Iterable[Any]) -> Any:
        return reduce(partial(apply, "add"), map(self.total, terms))

    def shape(self, x: Any) -> Any:
        return x.shape

    def sum_along(self, x: Any, *axes: int) -> Any:
        return apply("sum", x, axes, True)

    def rearranged(self, x: Any, change: Callable[[Array], Array]) -> Any:
        refuse("the rule moves cells about in a way that steplaw cannot compare")


class _OfARule(Machine):
    def __init__(self, rule: Rule, fixed: Keywords, params: list[Any], keywords: Keywords) -> None:
        self._rule, self.params = rule, params
        self._values = values_for(rule, {**fixed, **keywords})
        self._state: dict[str, Any] = {}
        self._count = {"t": 0}

    def step(self, grads: list[Any]) -> None:
        ar, rule = _OnSymbols(), self._rule
        self._count["t"] = self._count["t"] + 1
        options = lift(rule.options_type, self._values, ar.scalar, rule.chosen)
        stepped = rule.step(ar, options, self.params[0], grads[0], self._state, self._count["t"])
        self.params = [cellwise(lambda _, new: new, self.params[0], stepped.param)]
        self._state = {name: apply("clone", x) for name, x in stepped.state.items()}

    def roots(self, index: int = 0) -> dict[str, Any]:
        return {"own": [self._state, self._count], "group": self._values}
