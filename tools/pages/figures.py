"""The figures, from the code in `steplaw.rules` run on arrays.

A picture's bytes depend on Matplotlib's version, so each file carries a digest of what it shows.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from steplaw.numbers.arithmetic import Arithmetic
from steplaw.rules import sgd, storm, storm_caffe2

MOMENTA, RATES = np.meshgrid(np.linspace(0, 1, 81), np.linspace(0, 4.2, 161), indexing="ij")

WEIGHT_SCALES = (1, 10)  # STORM's c, and Caffe2's momentum


class Arrays(Arithmetic):
    scalar = staticmethod(float)
    sqrt = staticmethod(np.sqrt)
    power = staticmethod(pow)
    maximum = staticmethod(np.maximum)

    def inverse_cbrt(self, x):
        return 1 / np.cbrt(x)


def contraction():
    """The spectral radius of one step on the loss p^2 / 2, without and with Nesterov."""
    radii = []
    for nesterov in (False, True):
        o = sgd.SGD.options_type(RATES, MOMENTA, nesterov=nesterov)
        of_p, of_b = (
            sgd.step(Arrays(), o, p, p, {"momentum_buffer": 1 - p}, t=2) for p in (1.0, 0.0)
        )
        half_trace = (of_p.param + of_b.state["momentum_buffer"]) / 2
        determinant = (
            of_p.param * of_b.state["momentum_buffer"] - of_b.param * of_p.state["momentum_buffer"]
        )
        gap = np.sqrt(half_trace**2 - determinant + 0j)
        radii.append(np.maximum(abs(half_trace + gap), abs(half_trace - gap)))
    return np.array(radii)


def stable_limits(momentum):
    """The largest stable rate that spec/sgd.md states, without and with Nesterov."""
    return np.array([2 * (1 + momentum), 2 * (1 + momentum) / (1 + 2 * momentum)])


def draw_contraction(figure, radii):
    panels = figure.subplots(1, 2, sharey=True)
    momenta = MOMENTA[:, 0]
    titles = "momentum", "momentum with nesterov"
    labels = "$2(1+\\mu)$", "$2(1+\\mu)\\,/\\,(1+2\\mu)$"
    for panel, radius, limit, title, label in zip(
        panels, radii, stable_limits(momenta), titles, labels, strict=True
    ):
        bands = panel.contourf(RATES, MOMENTA, radius, np.linspace(0, 1, 11), cmap="viridis_r")
        panel.plot(limit, momenta, color="crimson", label=f"$\\eta h$ = {label}")
        panel.text(3.4, 0.3, "diverges", ha="center")
        panel.set(title=title, xlabel="rate × curvature, $\\eta h$")
        panel.legend(loc="lower right", frameon=False, fontsize="small", handlelength=1)
    panels[0].set_ylabel("momentum, $\\mu$")
    figure.colorbar(bands, ax=panels, label="share of the error left by a step")


@cache
def storm_errors(c, cells=20, runs=50, steps=1000):
    """How far STORM's, Caffe2's and one sample's gradient are from the true one, at each step.

    The loss is a quadratic with curvatures from 0.1 to 1. A sample adds noise of size 0.1 to the
    gradient. Arrays have a row for each cell and a column for each run.
    """
    ar, k, w = Arrays(), 0.5, 1.0
    curvature = np.linspace(0.1, 1, cells)[:, None]
    # RandomState, since NumPy keeps its stream the same in every version.
    noises = np.random.RandomState(0).normal(0, 0.1, (steps, cells, runs))
    ours = previous = theirs = np.ones((cells, runs))
    our_sum, their_sum, our_state, their_state, misses = 0.0, 0.0, {}, {}, []
    for noise in noises:
        true, g, h = curvature * ours, curvature * ours + noise, curvature * previous + noise
        schedule = storm.schedule(ar, storm.STORM.options_type(k, w, c), our_sum, sum(g * g))
        stepped = storm.move(ar, schedule, ours, g, h, our_state)
        previous, ours, our_state, our_sum = (
            ours,
            stepped.param,
            stepped.state,
            schedule.grad_sq_sum,
        )
        our_miss = our_state["estimate"] - true

        true, g = curvature * theirs, curvature * theirs + noise
        schedule = storm_caffe2.schedule(
            ar, storm_caffe2.CAFFE2_STORM.options_type(-k, c, w), their_sum, sum(g * g)
        )
        stepped = storm_caffe2.move(ar, schedule, theirs, g, their_state)
        theirs, their_state, their_sum = stepped.param, stepped.state, schedule.grad_sq_sum
        misses.append(np.linalg.norm([our_miss, their_state["moment"] - true, noise], axis=1))
    return np.mean(misses, axis=2).T


def draw_errors(figure, errors):
    panels = figure.subplots(1, 2, sharey=True)
    steps = np.arange(1, errors.shape[-1] + 1)
    for panel, c, (ours, theirs, sample) in zip(panels, WEIGHT_SCALES, errors, strict=True):
        panel.loglog(steps, sample, color="0.6", linewidth=1, label="one sample alone")
        panel.loglog(steps, theirs, color="tab:orange", linestyle="--", label="storm.caffe2")
        panel.loglog(steps, ours, color="tab:blue", label="storm")
        panel.set(title=f"c = momentum = {c}", xlabel="step", xlim=(1, steps[-1]))
        panel.grid(color="0.92")
    panels[0].set_ylabel("distance from the true gradient")
    panels[0].legend(frameon=False)


@dataclass(frozen=True)
class Picture:
    name: str
    data: Callable
    draw: Callable

    @property
    def path(self):
        return Path(__file__).parents[2] / "spec" / "figures" / f"{self.name}.svg"

    def digest(self):
        # Coarse, and with its steps off round numbers, so that a last bit cannot change it.
        steps = np.floor(self.data() * 1000 + 1 / np.pi).astype("<i8")
        return hashlib.sha256(steps.tobytes()).hexdigest()

    def is_stale(self):
        return not self.path.exists() or self.digest() not in self.path.read_text("utf-8")

    def redraw(self):
        from matplotlib.figure import Figure  # slow to import, and the tests do not draw

        figure = Figure(figsize=(8.5, 3.6), layout="constrained")
        self.draw(figure, self.data())
        figure.savefig(self.path, metadata={"Identifier": self.digest(), "Date": None})


FIGURES = [
    Picture("momentum-stability", contraction, draw_contraction),
    Picture(
        "storm-against-caffe2", lambda: np.array([*map(storm_errors, WEIGHT_SCALES)]), draw_errors
    ),
]
