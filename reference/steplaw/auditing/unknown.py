"""The rule of an optimizer that steplaw does not know is read from its code."""

import inspect
from collections.abc import Mapping
from typing import TYPE_CHECKING

from steplaw import tracing
from steplaw.auditing.well_known import full_name
from steplaw.errors import CheckError
from steplaw.rules.rule import Rule

if TYPE_CHECKING:
    from torch.optim import Optimizer as TorchOptimizer


class ReadRules:
    """One for each set of switches and counts. Floats are read from the groups at each step."""

    def __init__(self, optimizer: "TorchOptimizer") -> None:
        self._optimizer = optimizer
        self._rules: dict[str, Rule | str] = {}  # or why there is none

    def of(self, group: Mapping[str, object]) -> Rule:
        cls, kept = type(self._optimizer), {**vars(self._optimizer), **group}
        _, *listed = inspect.signature(cls).parameters.values()
        names = [x.name for x in listed if x.kind not in (x.VAR_KEYWORD, x.VAR_POSITIONAL)]
        if lost := [name for name in names if name not in kept]:
            raise self._refusal(f"its {lost[0]} is not kept under that name")
        keywords = {name: kept[name] for name in names}
        key = repr({name: x for name, x in keywords.items() if isinstance(x, int | str | None)})
        if key not in self._rules:
            try:
                self._rules[key] = tracing.read(cls, {}, defaults=keywords).rule
            except CheckError as error:
                self._rules[key] = str(error)
        if isinstance(rule := self._rules[key], str):
            raise self._refusal(rule)
        return rule

    def _refusal(self, why: str) -> CheckError:
        name = full_name(type(self._optimizer))
        return CheckError(f"cannot audit a {name}: its rule is not known, so give rule=... ({why})")
