"""What the parameters and their state may be, at one point of a case."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from steplaw.bound import ranges
from steplaw.bound.contract import ContractBound, contract_bound
from steplaw.bound.enclosure import Range
from steplaw.bound.step import Bounds
from steplaw.cases.case import Case, Frame, Setting, Values
from steplaw.numbers.arrays import format_of
from steplaw.numbers.formats import Format
from steplaw.rules.rule import Rule


class Parameter(NamedTuple):
    contract: ContractBound
    group: int
    cells: Range
    state: Mapping[str, Range]
    steps: int


class Position(NamedTuple):
    rule: Rule
    case: Case
    options: list[Values]  # of each group that has joined
    setting: Setting
    params: tuple[Parameter, ...]
    stepped: Mapping[int, Bounds]  # the parameters that the last operation has stepped
    measures_moves: bool

    @classmethod
    def at_start(
        cls,
        rule: Rule,
        case: Case,
        *,
        flushes: bool = True,
        coarser: Format | None = None,
        measures_moves: bool = False,
    ) -> "Position":
        groups = [number for number, size in enumerate(case.group_sizes) for _ in range(size)]
        params = []
        for param, group in zip(case.params, groups, strict=True):
            fmt = format_of(param.values.dtype)
            contract = contract_bound(fmt, case.precision, flushes, case.dyadic, coarser)
            params.append(Parameter(contract, group, ranges.exactly(param.values), {}, 0))
        return cls(rule, case, [case.options], case.setting, tuple(params), {}, measures_moves)

    def options_of(self, index: int) -> Values:
        return self.options[min(self.params[index].group, len(self.options) - 1)]

    def has_joined(self, index: int) -> bool:
        return self.params[index].group < len(self.options)

    def with_parameters(self, changed: Mapping[int, Parameter]) -> "Position":
        return self._replace(params=tuple(changed.get(i, x) for i, x in enumerate(self.params)))

    def counters_of(self, index: int) -> dict[str, int]:
        count = self.params[index].steps
        counts = [count] * len(self.rule.counters)
        if "targets" in self.setting:  # the update, the epoch and the cursor
            counts = [count, *divmod(count, np.size(self.setting["targets"]))]
        return dict(zip(self.rule.counters, counts, strict=True))

    def with_counts(self, index: int) -> Bounds:
        """Of a parameter that was stepped, with its counters among the state."""
        bounds = self.stepped[index]
        counters = {name: ranges.exactly(x) for name, x in self.counters_of(index).items()}
        return bounds._replace(state={**counters, **bounds.state}) if counters else bounds

    def after_seeing(self, frame: Frame) -> "Position":
        """Going on from what the subject shows keeps errors from piling up along a run."""
        changed = {}
        for index, bounds in self.stepped.items():
            param, seen = self.params[index], ranges.flat(frame.params[index])
            cells = param.contract.after_seeing(param.cells, seen, bounds.has_non_finite_input)
            state = dict(param.state)
            for name, shown in (frame.state[index] if frame.state else {}).items():
                if name in state and state[name].value.size == shown.size:
                    values = shown.reshape(state[name].value.shape)
                    known = param.contract.shown_state(values, shown.size)
                    known = known._replace(may_overflow=state[name].may_overflow)
                    state[name] = ranges.select(known.error < state[name].error, known, state[name])
            changed[index] = param._replace(cells=cells, state=state)
        return self.with_parameters(changed)
