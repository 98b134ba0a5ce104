"""The rule level: every combination of options, on numbers that leave nothing to round."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from steplaw.cases.builder import WIDE, Builder, Shape, Switches
from steplaw.cases.case import Case, LaidOut
from steplaw.cases.check import RULE, Check
from steplaw.cases.following import positions
from steplaw.numbers.arrays import Array

POOL = 256  # candidate cells
ENOUGH = 8  # of them must stay exact, or the run ends a step earlier


def first_step(b: Builder) -> Iterator[Case]:
    return _all_combinations(b, steps=1)


def later_steps(b: Builder) -> Iterator[Case]:
    return _all_combinations(b, steps=4)


def _all_combinations(b: Builder, steps: int) -> Iterator[Case]:
    for on in b.combinations:
        for variant in (0, 1):
            yield _case(b, on, variant, [(WIDE,), (2, 3)][: 2 - variant], steps)
            if b.rule.uses.totals:  # in a long sum, one term or an option beside it hardly counts
                tiny = b.steps([(1,), (2,)], steps, lambda shape: b.cast(b.integers(shape) / 4))
                yield b.dyadic_case(f"tiny{variant}", on, [(1,), (2,)], tiny, variant, about=on)


def _case(b: Builder, on: Switches, variant: int, shapes: list[Shape], steps: int) -> Case:
    pool = b.dyadic_case(str(variant), on, [(POOL,)], b.steps([(POOL,)], steps), variant, about=on)
    exact = [] if b.rule.uses.couples_cells or b.rule.ranks else _exact_cells(b, pool)
    if not exact:  # the rule has a root, which gets its allowance even here
        return b.dyadic_case(str(variant), on, shapes, b.steps(shapes, steps), variant, about=on)
    chosen = [b.rng.choice(exact[-1], shape) for shape in shapes]
    return replace(
        pool,
        params=tuple(LaidOut(pool.params[0].values[cells]) for cells in chosen),
        operations=tuple(
            b.step(grad.values[cells] for cells in chosen)
            for grad in pool.gradients()[: len(exact)]
        ),
    )


@np.errstate(all="ignore")
def _exact_cells(b: Builder, pool: Case) -> list[Array]:
    """After each step, the cells in which no legal evaluation has rounded yet."""
    exact, found = np.ones(POOL, bool), []
    for position in positions(b.rule, pool):
        [param] = position.params
        for known in (param.cells, *param.state.values()):
            exact &= known.error == 0
        if exact.sum() < ENOUGH:
            break
        found.append(np.flatnonzero(exact))
    return found


CHECKS = (
    Check(RULE, "first-step", first_step, "the-update", tells_rules_apart=True),
    Check(RULE, "later-steps", later_steps, "the-update", tells_rules_apart=True),
)
