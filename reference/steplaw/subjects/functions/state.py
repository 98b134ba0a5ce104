"""The state with which a rule starts, read from the rule's own first step."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from steplaw.numbers.enclosure import Cells, Enclosure, EnclosureArithmetic
from steplaw.numbers.formats import FLOAT64, Format
from steplaw.oracle.rule import CheckedRule
from steplaw.rules.options import Values, lift

_PARAMETER_AND_GRADIENT = math.pi, math.e  # which no option equals by chance


class Start(NamedTuple):
    value: float
    shape: tuple[int, ...]


def starting_state(
    rule: CheckedRule, values: Values, fmt: Format, shape: tuple[int, ...]
) -> dict[str, Start]:
    """Only the state that these options use."""
    trial_shape = shape if rule.needs.shapes else (1,)
    starts = _of_first_step(rule, tuple(rule.resolved(values, fmt).items()), trial_shape)
    return {
        name: start._replace(shape=shape) if name in rule.cell_state else start
        for name, start in starts.items()
    }


@lru_cache(256)
def _of_first_step(
    rule: CheckedRule, values: tuple[tuple[str, float], ...], shape: tuple[int, ...]
) -> dict[str, Start]:
    """A state starts at the number that gives the same step as no state does, or else at zero."""
    ar = EnclosureArithmetic(FLOAT64)
    options = lift(rule.options_type, dict(values), ar.scalar)
    p, g = (ar.cells(np.full(shape, each)) for each in _PARAMETER_AND_GRADIENT)
    previous = [g] if rule.takes_two_gradients else []

    def made_from(state: dict[str, Enclosure]) -> Mapping[str, Enclosure]:
        return rule.step(ar, options, p, g, state, 1, *previous).state

    def start_of(name: str, due: Cells) -> Start:
        for candidate in (0.0, 1.0, *(float(value) for _, value in values)):
            given = {name: ar.cells(np.full(np.shape(due), candidate))}
            if np.array_equal(made_from(given)[name].value, due, equal_nan=True):
                return Start(candidate, np.shape(due))
        return Start(0.0, np.shape(due))

    return {name: start_of(name, made.value) for name, made in made_from({}).items()}
