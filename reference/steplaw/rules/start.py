"""The state with which a rule starts, read from the rule's own first step."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from steplaw.numbers.arrays import Cells
from steplaw.numbers.formats import Format
from steplaw.numbers.plain import PLAIN_ARITHMETIC
from steplaw.rules.options import Values, lift
from steplaw.rules.rule import Rule

_PARAMETER_AND_GRADIENT = math.pi, math.e  # which no option equals by chance


class Start(NamedTuple):
    value: float
    shape: tuple[int, ...]
    is_as_if_absent: bool = True  # False where the first step is special, as in PyTorch's SGD


def starting_state(
    rule: Rule, values: Values, fmt: Format, shape: tuple[int, ...]
) -> dict[str, Start]:
    """Only the state that these options use."""
    trial_shape = shape if rule.uses.shapes else (1,)
    starts = _of_first_step(rule, tuple(rule.resolved(values, fmt).items()), trial_shape)
    return {
        name: start._replace(shape=shape) if name in rule.cell_state else start
        for name, start in starts.items()
    }


@lru_cache(256)
@np.errstate(all="ignore")
def _of_first_step(
    rule: Rule, values: tuple[tuple[str, float], ...], shape: tuple[int, ...]
) -> dict[str, Start]:
    """A state starts at the number that gives the same step as no state does, or else at zero."""
    ar = PLAIN_ARITHMETIC
    options = lift(rule.options_type, dict(values), ar.scalar, rule.chosen)
    p, g = (np.full(shape, each) for each in _PARAMETER_AND_GRADIENT)
    previous = [g] if rule.takes_two_gradients else []

    def made_from(state: dict[str, Cells]) -> Mapping[str, Cells]:
        return rule.step(ar, options, p, g, state, 1, *previous).state

    def start_of(name: str, due: Cells) -> Start:
        for candidate in (0.0, 1.0, *(float(value) for _, value in values)):
            given = {name: np.full(np.shape(due), candidate)}
            if np.array_equal(made_from(given)[name], due, equal_nan=True):
                return Start(candidate, np.shape(due))
        return Start(0.0, np.shape(due), is_as_if_absent=False)

    return {name: start_of(name, made) for name, made in made_from({}).items()}
