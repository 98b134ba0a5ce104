"""Follows a training run with the rule run on the error bound."""

from typing import Any

import numpy as np

from steplaw.numbers.enclosure import Cells, Enclosure, Range
from steplaw.oracle.case import Case, Operation, Resume, Step
from steplaw.oracle.judging.model import Model
from steplaw.oracle.judging.ranges import exactly, flat, select
from steplaw.oracle.rule import Cell, CheckedRule, Fault

ACCUMULATOR = "accumulator"
COUNTERS = ("update", "epoch", "cursor")


class Training(Model):
    def __init__(self, rule: CheckedRule, case: Case, fault: Fault, flushes: bool) -> None:
        super().__init__(rule, case, fault, flushes)
        self.ar = self.storing[0].ar
        self.placement: list[list[int]] = case.setting["placement"]
        self.rows = len(case.setting["targets"])
        self.kept: Any = None  # what a fault carries from one step to the next

    @property
    def row(self) -> Cells:
        return flat(self.case.setting["inputs"][self.counts[0] % self.rows])

    @property
    def target(self) -> float:
        return float(self.case.setting["targets"][self.counts[0] % self.rows])

    def residual(self, seen: Cells = slice(None)) -> Enclosure:
        """From the coordinates that are `seen`, added in any order."""
        known = Range(*(np.broadcast_to(x, self.row.shape)[seen] for x in self.visible(0)))
        products = self.ar.within(known) * self.ar.cells(self.row[seen])
        return self.ar.sum([products]) - self.ar.cells(self.target)

    def apply(self, operation: Operation) -> None:
        if isinstance(operation, Resume):
            self.placement = operation.setting.get("placement", self.placement)
        super().apply(operation)

    def step(self, step: Step, count: int = 1) -> None:
        self.train(self.residual())
        self.counts[0] += 1

    def train(self, residual: Enclosure, held: Cells = slice(None)) -> None:
        """Steps the coordinates that are `held`."""
        ar, size = self.ar, self.row.size
        weights = self.params[0]
        accumulators = self.state[0].get(ACCUMULATOR, exactly(np.zeros(size)))
        p, g = self.storing[0].parameter(weights), residual * ar.cells(self.row)
        cell = Cell(p, g, g, {ACCUMULATOR: ar.within(accumulators)}, self.counts[0] + 1, 0)
        stepped = (self.fault.update or self.rule.update)(ar, self.options_for(0), cell)
        chosen = np.zeros(size, bool)
        chosen[held] = True
        self.params[0] = select(chosen, self.storing[0].result(weights, p, stepped.param), weights)
        self.state[0][ACCUMULATOR] = select(
            chosen, stepped.state[ACCUMULATOR].stored(), accumulators
        )
        self.store_state(0)
        inputs = [*weights.value, *self.row, self.target]
        self.poisoned[0] = np.full(size, not (self.finite_options and np.isfinite(inputs).all()))

    def expected_state(self, index: int) -> dict[str, Range]:
        counts = (self.counts[0], *divmod(self.counts[0], self.rows))
        return self.state[0] | dict(zip(COUNTERS, map(exactly, counts), strict=True))
