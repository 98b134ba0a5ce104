"""For a rule with norms or means: tensors on which a sum over the wrong cells is far off."""

import math
from collections.abc import Iterator

import numpy as np

from steplaw.cases.builder import Builder, Shape, labelled
from steplaw.cases.case import Case
from steplaw.cases.check import ACCURACY, Check
from steplaw.numbers.arrays import Array

# One to four dimensions, and both sides of the sizes from which libraries factor a tensor.
SHAPES: dict[str, list[Shape]] = {
    "few": [(3,), (2, 3), (3, 2), (2, 3, 2), (2, 2, 3, 2)],
    "some": [(1100,), (17, 18), (16, 18), (18, 17, 2), (2, 3, 17, 19)],
    "many": [(128, 131), (127, 129), (129, 2, 128)],
}
HEAVY = {"first": slice(1), "last": slice(-1, None), "every-7th": slice(3, None, 7)}


def uneven(b: Builder) -> Iterator[Case]:
    """Tensors differ in scale, and gradients grow, so that a clip on the update comes to act."""
    for size, shapes in SHAPES.items():
        places = list(HEAVY) if size != "many" else ["last"]
        for variant, place in enumerate(places):
            on = b.extremes[variant % len(b.extremes)]
            params = [_weighted(b, shape, place, -n) for n, shape in enumerate(shapes)]
            steps = [
                b.step(_weighted(b, shape, at, exponent - n) for n, shape in enumerate(shapes))
                for at, exponent in ((place, -3), ("every-7th", -3), (place, 1))
            ]
            options = b.dyadic_options(on, variant) if variant else b.realistic_options(on)
            yield b.case(labelled(on, size, place), options, params, steps)


def _weighted(b: Builder, shape: Shape, place: str, exponent: int) -> Array:
    """Half of the light cells are zero, since an adaptive update forgets how light they were."""
    count = math.prod(shape)
    values = b.rng.standard_normal(count) * (np.arange(count) < count / 2) / 16
    values[HEAVY[place]] = 2 + b.rng.random(values[HEAVY[place]].size)
    return b.cast(np.ldexp(values, exponent).reshape(shape))


CHECK = Check(ACCURACY, "uneven-weight", uneven, "conformance#sums", tells_rules_apart=True)
