"""State that is smaller than its parameter may be kept without the axes that were reduced."""

from functools import lru_cache

from steplaw.errors import CheckError
from steplaw.numbers.arrays import Array
from steplaw.numbers.formats import FLOAT32
from steplaw.rules.rule import Rule
from steplaw.rules.start import starting_state

LONG_SIDE = 256  # a step is taken to treat all longer sides alike, apart from their order


def in_rules_shape(
    rule: Rule, name: str, values: Array, shape: tuple[int, ...], label: str
) -> Array:
    due = _shapes_of_state(rule, tuple(shape)).get(name) if rule.uses.shapes else ()
    if due is None:
        return values
    if [side for side in values.shape if side != 1] != [side for side in due if side != 1]:
        shapes = f"it has the shape {list(values.shape)}, and {rule.name} keeps {list(due)}"
        raise CheckError(
            f"cannot audit {name} of {label}: {shapes} for a parameter of {list(shape)}"
        )
    return values.reshape(due)


@lru_cache(1024)
def _shapes_of_state(rule: Rule, shape: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
    """From a first step on a tensor whose long sides are cut short."""
    long_sides = sorted({side for side in shape if side > LONG_SIDE})
    shortened = {side: LONG_SIDE + place for place, side in enumerate(long_sides, 1)}
    options = rule.trial_options([option.name for option in rule.options])
    starts = starting_state(rule, options, FLOAT32, tuple(shortened.get(x, x) for x in shape))
    whole = {short: side for side, short in shortened.items()}
    return {name: tuple(whole.get(x, x) for x in start.shape) for name, start in starts.items()}
