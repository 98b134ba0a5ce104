"""A PyTorch optimizer whose constructor takes no options, but reads them from each group."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from steplaw.cases.ranks import shape_for
from steplaw.errors import WrongRuleError, words_of
from steplaw.rules.options import spell
from steplaw.rules.rule import Rule
from steplaw.subjects.keywords import Keywords

if TYPE_CHECKING:
    from torch import Tensor as TorchTensor
    from torch.optim import Optimizer as TorchOptimizer


def built_from_a_group(
    build: type[TorchOptimizer],
    of_constructor: Collection[str],
    params: list[TorchTensor],
    /,
    **keywords: object,
) -> TorchOptimizer:
    group = {name: value for name, value in keywords.items() if name not in of_constructor}
    own = {name: value for name, value in keywords.items() if name in of_constructor}
    return build([{"params": params, **group}], **own)


class _NotingGroup(dict[str, object]):
    """It notes the keys that are looked for in vain."""

    def __init__(self, entries: Mapping[str, object]) -> None:
        super().__init__(entries)
        self.missed: list[str] = []

    def __contains__(self, key: object) -> bool:
        if not (is_there := super().__contains__(key)):
            self.missed.append(str(key))
        return is_there

    def get(self, key: str, default: object = None) -> object:
        if key not in self:
            return default
        return self[key]


def keywords_in_groups(
    rule: Rule,
    name: str,
    build: type[TorchOptimizer],
    constructor: Keywords,
    given: Mapping[str, object],
    device: str,
) -> Keywords:
    """Found by taking two steps, and giving the group each option that is then seen to lack."""
    import torch

    values = rule.trial_options([o.name for o in rule.options if not o.is_flag], dyadic=False)
    supplied = {**spell(rule.spelled_for(constructor.required), values), **given}
    while True:
        param = torch.nn.Parameter(torch.ones(shape_for(rule, (8, 8)), device=device))
        own = {key: value for key, value in supplied.items() if key in constructor.named}
        group = _NotingGroup({"params": [param], **{k: supplied[k] for k in supplied.keys() - own}})
        try:
            optimizer = build([group], **own)
            defaults = {k: x for k, x in optimizer.param_groups[0].items() if k not in supplied}
            for _ in range(2):
                param.grad = torch.ones_like(param)
                optimizer.step()
            break
        except Exception as error:
            missed = [*group.missed, *map(str, error.args if isinstance(error, KeyError) else ())]
            lacking = rule.spelled_for([key for key in missed if key not in supplied])
            if not lacking:
                key = missed[-1] if missed else "NAME"
                why = f"{name} takes its options in groups, and fails on one: {words_of(error)}"
                raise WrongRuleError(f"{why}; if it needs more, give --with {key}=VALUE") from error
            supplied |= spell(lacking, values)
    del defaults["params"]
    named = constructor.named | {*supplied, *defaults, *group.missed}
    return replace(constructor, named=named, defaults={**defaults, **constructor.defaults})
