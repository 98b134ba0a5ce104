"""Generated runs of an optimizer, and comparison of their results bit for bit."""

import math
from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

import numpy as np
from hypothesis import strategies as st

from steplaw import fast
from steplaw.fast import cutting
from steplaw.numbers.arrays import dtype_of, format_of

EDGES = (-0.0, math.nan, math.inf, 1e-42, 1e-310, 1e30)
FRACTION = st.sampled_from([0.9, 0.1, 0.5, 0.999, 0.3]) | st.floats(1e-4, 1, exclude_max=True)
OPTIONAL = st.just(0.0) | FRACTION
FLAG = st.booleans()
SHAPES = st.sampled_from([(7,), (3, 4), (2, 3, 2), (1,), (), (0,), (2, 0), (13,)])
MATRICES = st.sampled_from([(2, 3), (3, 2), (3, 3), (1, 4), (2, 0), (5, 2)])
NEWER = ["Lion", "Lamb", "Adafactor", "Muon", "NAdam", "RAdam", "Adamax", "Adadelta"]
STEPS_BEFORE = st.sampled_from([0, 4, 1000])  # RAdam changes its formula at step 6, or later
LAYOUTS = ("dense", "transposed", "every other", "reversed")
GUARD = 77.0


def _accepted_by_sgd(o):
    return o | {"nesterov": o["nesterov"] and o["momentum"] > 0 and not o["dampening"]}


def shapes_of(name):
    return MATRICES if name == "Muon" else SHAPES


def count_from(steps, optimizer):
    saved = optimizer.save()
    optimizer.load(saved | {"steps": [steps] * len(saved["steps"])})


def options_of(name, edges=False):
    """Options that the rule accepts. With `edges`, the rate is sometimes a special value."""
    rate = FRACTION | FRACTION | st.sampled_from(EDGES) if edges else FRACTION
    decay = {"weight_decay": OPTIONAL}
    adaptive = decay | {"lr": rate.filter(lambda lr: lr >= 0), "maximize": FLAG}
    adaptive["eps"] = st.sampled_from([1e-8, 1e-3, 0.0])
    betas = {"betas": st.tuples(OPTIONAL, OPTIONAL)}
    adam = adaptive | betas | {"amsgrad": FLAG}
    radam = adaptive | betas | {"decoupled_weight_decay": FLAG}
    basic = decay | {"lr": adaptive["lr"]}
    floor = st.sampled_from([1e-3, 0.3, 1e-30, 2.0, 0.0, -0.0])
    momentum = decay | {"momentum": OPTIONAL, "nesterov": FLAG}
    options = {
        "SGD": momentum
        | {"lr": rate.filter(lambda lr: lr != 1e30), "dampening": OPTIONAL, "maximize": FLAG},
        "KerasSGD": momentum | {"learning_rate": rate},
        "OnnxMomentum": {
            "lr": rate,
            "alpha": OPTIONAL,
            "beta": st.just(1.0) | FRACTION,
            "norm_coefficient": OPTIONAL,
            "mode": st.sampled_from(["standard", "nesterov"]),
        },
        "Adam": adam,
        "AdamW": adam,
        "Adagrad": adaptive | {"lr_decay": OPTIONAL, "initial_accumulator_value": OPTIONAL},
        "RMSprop": adaptive | {"alpha": OPTIONAL, "momentum": OPTIONAL, "centered": FLAG},
        "Lion": basic | betas,
        "Lamb": basic | betas | {"eps": adaptive["eps"]},
        "NAdam": radam | {"momentum_decay": OPTIONAL | st.sampled_from([0.004, math.inf])},
        "RAdam": radam,
        "Adamax": adaptive | betas,
        "Adadelta": adaptive | {"rho": OPTIONAL | st.just(1.0)},
        "Adafactor": basic
        | {
            "beta2_decay": (OPTIONAL | st.just(math.inf)).map(lambda rate: -rate),
            "eps": st.tuples(st.none() | floor, floor),
            "d": st.sampled_from([1.0, 1.1, math.inf]),
            "maximize": FLAG,
        },
        "Muon": basic
        | {
            "momentum": FRACTION | st.sampled_from([0.0, 1.0, 1.5]),
            "nesterov": FLAG,
            "ns_coefficients": st.sampled_from([(3.4445, -4.775, 2.0315), (1.5, -0.5, 0.0)]),
            "eps": st.just(1e-7) | floor,
            "ns_steps": st.sampled_from([2, 1, 0]),
            "adjust_lr_fn": st.sampled_from([None, "original", "match_rms_adamw"]),
        },
        "Storm": {"k": rate, "w": OPTIONAL, "c": OPTIONAL | st.just(100.0)},
        "Caffe2Storm": {
            "lr": rate.map(lambda lr: -lr),
            "momentum": OPTIONAL | st.just(10.0),
            "beta": OPTIONAL | st.just(-3.0),
            "grad_sq_init": OPTIONAL,
        },
    }[name]
    drawn = st.fixed_dictionaries(options)
    return drawn.map(_accepted_by_sgd) if name == "SGD" else drawn


@dataclass
class Source:
    """Arrays of one kind. Hypothesis picks the kind and the seed: drawing each cell is too slow."""

    dtype: np.dtype
    kind: str
    seed: int

    def __post_init__(self):
        self.rng = np.random.default_rng(self.seed)

    def __call__(self, shape):
        fmt, rng = format_of(self.dtype), self.rng
        values = rng.standard_normal(shape)
        if self.kind == "any bits":
            raw = rng.bytes(math.prod(shape) * self.dtype.itemsize)
            return np.frombuffer(raw, self.dtype).reshape(shape).copy()
        if self.kind == "few digits":  # so that sums and products land on ties
            values = np.ldexp(np.rint(4 * values), rng.integers(-fmt.precision, 2, shape))
        elif self.kind == "tiny":
            values = values * fmt.smallest_normal * 2.0 ** rng.integers(-4, 4, shape)
        elif self.kind == "special":
            special = [0, fmt.smallest_subnormal, fmt.smallest_normal, fmt.largest, np.inf, np.nan]
            chosen = np.copysign(rng.choice(special, shape), values)
            values = np.where(rng.random(shape) < 0.3, chosen, values)
        return np.array(values).astype(self.dtype)


def sources(fmt):
    kinds = st.sampled_from(["ordinary", "special", "few digits", "tiny", "any bits"])
    return st.builds(Source, st.just(dtype_of(fmt)), kinds, st.integers(0, 2**32))


def laid_out(values, layout):
    """The same values with other strides. Any cells in between hold `GUARD`."""
    if layout == "dense" or not values.ndim:
        return values.copy()
    if layout == "transposed":
        return values.copy(order="F")
    if layout == "reversed":
        return values[::-1].copy()[::-1]
    view = np.full((*values.shape, 2), GUARD, values.dtype)[..., 0]
    view[...] = values
    return view


@contextmanager
def tiny_blocks(cells, threads):
    """Makes small tensors meet block boundaries and threads."""
    fast.set_threads(threads)
    try:
        with mock.patch.multiple(cutting, BLOCK_CELLS=cells, BLOCKS_PER_THREAD=1):
            yield
    finally:
        fast.set_threads(None)


def bits(array):
    """Each cell as exact text. The sign and payload of a NaN are left out."""
    with np.errstate(invalid="ignore"):
        return [x.hex() for x in np.asarray(array).astype(np.float64).reshape(-1).tolist()]


def snapshot(params, states):
    return [
        {name: (value.dtype, value.shape, bits(value)) for name, value in (s | {"p": p}).items()}
        for p, s in zip(params, states, strict=True)
    ]
