"""Generated regression problems, and placements for them."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from steplaw.numbers.formats import FORMATS
from tests.fast.runs import EDGES, FRACTION, OPTIONAL, bits, sources

OPTIONS = st.fixed_dictionaries(
    {
        "lr": FRACTION | FRACTION | st.sampled_from(EDGES),
        "momentum": OPTIONAL,
        "accumulator": st.sampled_from(["momentum", "adagrad"]),
        "eps": st.sampled_from([1e-10, 1e-3, 0.0]),
    }
)


@dataclass
class Problem:
    start: np.ndarray
    inputs: np.ndarray
    targets: np.ndarray
    options: dict

    def trainer(self, package, placement=None, steps=0):
        placement = [range(self.start.size)] if placement is None else placement
        params = [self.start[list(held)] for held in placement]
        trainer = package.Regression(params, self.inputs, self.targets, placement, **self.options)
        for _ in range(steps):
            trainer.step()
        return trainer


@st.composite
def problems(draw, fmt=None):
    source = draw(sources(fmt or draw(st.sampled_from([*FORMATS.values()]))))
    width, rows = draw(st.sampled_from([3, 2, 5, 1, 0, 20])), draw(st.integers(1, 3))
    return Problem(source((width,)), source((rows, width)), source((rows,)), draw(OPTIONS))


@st.composite
def placements(draw, width):
    """Up to five owners. Shares may be uneven, empty and out of order."""
    order = draw(st.permutations(range(width)))
    cuts = sorted(draw(st.lists(st.integers(0, width), max_size=4)))
    return [share.tolist() for share in np.split(np.array(order, int), cuts)]


def everything(trainer):
    """All that a trainer holds, in a form that names no owner."""
    saved = trainer.save()
    options = {name: repr(value) for name, value in saved["options"].items()}
    return bits(trainer.weights()), bits(saved["accumulators"]), saved["progress"], options


def small():
    """Three coordinates and two rows, on which nothing rounds for the first steps."""
    inputs, targets = np.array([[1.0, 2, -1], [0, 1, 2]]), np.array([4.0, -1])
    return Problem(np.array([1.0, 2, 3]), inputs, targets, {"lr": 0.25, "momentum": 0.5})
