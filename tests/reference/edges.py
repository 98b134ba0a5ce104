"""IEEE edge cases in float32, with bits worked out from the standard. The spec pages show them."""

import math
import struct
from math import inf, nan
from typing import Any, NamedTuple

from steplaw.numbers.formats import FLOAT32

MAX, TINY = FLOAT32.largest, FLOAT32.smallest_subnormal
HUGE, SMALL = 2.0**100, 2.0**-100  # ordinary numbers, whose squares are not

ONE, ZERO, MINUS_ZERO, INF, MINUS_INF = "3f800000", "00000000", "80000000", "7f800000", "ff800000"
NAN, MINUS_HALF = "NaN", "bf000000"
BOTH_NAN = f"{NAN} {NAN}"


class Edge(NamedTuple):
    options: dict
    start: Any
    gradients: list  # one entry for each step
    bits: str  # of the parameter after the last step, cell by cell
    why: str


def bits_of(cells):
    return " ".join(NAN if math.isnan(x) else struct.pack(">f", x).hex() for x in cells.flat)


def descent(rate="lr", sign=1):
    """What holds of every `p - lr * g`. With a sign of -1, of `p + lr * g`."""
    rows = [
        (-0.0, 1, 1, ONE, "a rate of -0.0 moves no ordinary parameter"),
        (-0.0, -0.0, 1, ZERO, "but it can flip the sign of a zero"),
        (0.0, -0.0, 1, MINUS_ZERO, "which +0.0 here does not"),
        (-0.0, 1, inf, NAN, "0 × inf: a zero rate is no skip"),
        (nan, 1, 0.0, NAN, "a NaN rate spoils every cell"),
        (inf, 1, 1, MINUS_INF, "an infinite rate gives an infinity"),
        (inf, 1, 0.0, NAN, "or inf × 0"),
        (1, 1, nan, NAN, "a NaN gradient is not dropped"),
        (1, inf, inf, NAN, "infinities cancel"),
        (1, 1, 1, ZERO, "exact cancellation gives +0"),
        (1, MAX, -MAX, INF, "overflow does not saturate"),
        (0.5, 0.0, 3 * TINY, "80000002", "a subnormal tie goes to even"),
    ]
    return [
        Edge({rate: lr} if lr != 1 else {}, p, [sign * g], bits, why)
        for lr, p, g, bits, why in rows
    ]


NO_DECAY = Edge({}, inf, [1], INF, "a decay of 0 is skipped, not multiplied")
WITH_BUFFER = [
    NO_DECAY,
    Edge({"weight_decay": 0.5}, inf, [1], NAN, "with decay, inf − inf"),
    Edge({"lr": 0, "momentum": 0.5}, 1, [MAX, MAX], NAN, "the buffer overflows, then 0 × inf"),
]

RATES = [
    Edge({"lr": -0.0}, 1, [1], ONE, "a rate of -0.0 moves no ordinary parameter"),
    Edge({"lr": -0.0}, -0.0, [1], ZERO, "but it can flip the sign of a zero"),
    Edge({"lr": inf}, 1, [1], MINUS_INF, "an infinite rate gives an infinity"),
    Edge({"lr": inf}, 1, [0.0], NAN, "or inf × 0"),
]
EPSILON = [
    Edge({}, 1, [0.0], ONE, "eps keeps a zero gradient harmless"),
    Edge({"eps": 0}, 1, [0.0], NAN, "without it, 0 / 0"),
    Edge({"eps": 1e-50}, 1, [0.0], NAN, "an eps that rounds to 0 is no eps"),
]
STOPPED = Edge({}, 1, [HUGE, 1], ONE, "the square overflows, and the cell stops for good")
NOT_FINITE = [
    Edge({}, 1, [inf], NAN, "an infinite gradient gives NaN, not an infinity"),
    Edge({}, 1, [nan], NAN, "a NaN gradient is not dropped"),
    NO_DECAY,
]
UNDERFLOW = Edge({"eps": 0}, 1, [SMALL], MINUS_INF, "the square underflows, the gradient does not")
ADAPTIVE = [*RATES, *EPSILON, UNDERFLOW, STOPPED, *NOT_FINITE]
DECOUPLED_DECAY = [
    Edge({"weight_decay": 0.5}, inf, [1], INF, "decay scales p, so inf stays inf"),
    Edge({"weight_decay": 1}, inf, [1], NAN, "unless the factor is 0"),
]
COUPLED_DECAY = Edge({"weight_decay": 0.5}, inf, [1], NAN, "with decay the gradient is infinite")


def once(*grad):
    """STORM's first step, which reads no previous gradient."""
    return [(list(grad), [0] * len(grad))]


# The options of a rule's edge cases, where a case does not name others.
BASE = {
    "sgd": {"lr": 1},
    "sgd.tape": {"lr": 1},
    "sgd.executorch": {"lr": 1},
    "sgd.autodiff": {"lr": 1},
    "sgd.keras": {"learning_rate": 1},
    "sgd.onnx": {"lr": 1},
    "storm": {"k": 1, "w": 7, "c": 1},
    "storm.caffe2": {"lr": -1, "momentum": 2, "beta": 7, "grad_sq_init": 0},
    "regression": {"lr": 1},
    "adam": {"lr": 1, "betas": (0.5, 0.75), "eps": 1},
    "adamw": {"lr": 1, "betas": (0.5, 0.75), "eps": 1, "weight_decay": 0},
    "adagrad": {"lr": 1, "eps": 1},
    "rmsprop": {"lr": 1, "alpha": 0.75, "eps": 1},
    "nadam": {"lr": 1, "betas": (0.5, 0.75), "eps": 1},
    "radam": {"lr": 1, "betas": (0.5, 0.875), "eps": 1},
    "adamax": {"lr": 1, "betas": (0.5, 0.75), "eps": 1},
    "adadelta": {"lr": 1, "rho": 0.75, "eps": 1},
    "lion": {"lr": 1, "betas": (0.5, 0.75)},
    "lamb": {"lr": 1, "betas": (0.5, 0.75), "eps": 1},
    "adafactor": {"lr": 1, "eps": (0.5, 0.5)},
    "muon": {"lr": 1, "weight_decay": 0, "momentum": 0.5, "ns_coefficients": (1.5, -0.5, 0)},
}

EDGES = {
    "sgd": descent() + WITH_BUFFER,
    "sgd.tape": [
        *descent(),
        Edge({"lr": -1e-50}, -0.0, [1], ZERO, "as a float32 this rate is -0.0"),
        Edge({"lr": 1e39}, 1, [1], MINUS_INF, "and this one is +inf"),
    ],
    "sgd.executorch": [
        *descent(),
        *WITH_BUFFER,
        Edge({"lr": -inf}, 1, [1], INF, "no rate is refused"),
    ],
    "sgd.autodiff": [*descent(sign=-1), Edge({"lr": -inf}, 1, [-1], INF, "no rate is refused")],
    "sgd.keras": [
        *descent("learning_rate"),
        NO_DECAY,
        Edge({"weight_decay": 0.5}, inf, [1], NAN, "with decay, inf − inf"),
        Edge({"learning_rate": 0, "momentum": 0.5}, 1, [MAX, MAX], ONE, "the rate comes first"),
    ],
    "sgd.onnx": [
        *descent(),
        Edge({}, inf, [1], NAN, "a norm_coefficient of 0 is multiplied: 0 × inf"),
        Edge({}, 1, [inf, 1], NAN, "and so is an alpha of 0"),
        Edge({}, -0.0, [-0.0], MINUS_ZERO, "adding the empty buffer turns g into +0"),
    ],
    "storm": [
        Edge({"k": -0.0}, [1, -0.0], once(1, 0.0), f"{ONE} {ZERO}", "k = -0.0 only flips a zero"),
        Edge({"k": nan}, [1], once(1), NAN, "a NaN k spoils every cell"),
        Edge({"k": inf}, [1, 1], once(1, 0.0), f"{MINUS_INF} {NAN}", "an infinity, or inf × 0"),
        Edge({"w": 0}, [1], once(0.0), NAN, "a zero base gives an infinite step size"),
        Edge({"w": -9}, [1], once(1), NAN, "a negative base has no power"),
        Edge({}, [1, 1], once(HUGE, 1), f"{ONE} {ONE}", "one square overflows, all cells stop"),
        Edge(
            {}, [1, 1], once(inf, 1), f"{NAN} {ONE}", "0 × inf in its own cell, and the rest stop"
        ),
        Edge({}, [1, 1], once(nan, 0.0), f"{NAN} {NAN}", "one NaN reaches all cells through S"),
        Edge({}, [1], [([1], [nan])], "3f000000", "the first step ignores h"),
        Edge({}, [1], [*once(1), ([0], [nan])], NAN, "the second does not"),
    ],
    "storm.caffe2": [
        Edge({"lr": -0.0}, [1], [[1]], ONE, "a rate of -0.0 moves no ordinary parameter"),
        Edge({"lr": nan}, [1], [[1]], NAN, "a NaN rate spoils every cell"),
        Edge({"lr": inf}, [1, 1], [[1, 0.0]], f"{INF} {NAN}", "an infinity, or inf × 0"),
        Edge({"beta": -1}, [1], [[1]], MINUS_INF, "a zero base gives an infinite rate"),
        Edge({"beta": -9}, [1], [[1]], NAN, "a negative base has no power"),
        Edge({}, [1, 1], [[HUGE, 1]], f"{ONE} {ONE}", "one square overflows, all cells stop"),
        Edge({}, [1, 1], [[inf, 1]], f"{NAN} {ONE}", "inf − inf in its own cell, the rest stop"),
        Edge({}, [1, 1], [[nan, 0.0]], f"{NAN} {NAN}", "one NaN reaches all cells through S"),
        Edge({"momentum": 16}, [1], [[1]], "bf800000", "alpha = 4 is not clamped"),
    ],
    "regression": [
        Edge({"lr": -0.0}, [1], [([1], 0)], ONE, "a rate of -0.0 moves no ordinary weight"),
        Edge({"lr": nan}, [1], [([1], 0)], NAN, "a NaN rate spoils every weight"),
        Edge({"lr": inf}, [1, 1], [([1, 0], 0)], f"{MINUS_INF} {NAN}", "an infinity, or inf × 0"),
        Edge({}, [inf, 1], [([0, 1], 0)], f"{NAN} {NAN}", "a zero input hides no infinite weight"),
        Edge({}, [1, 1], [([nan, 0], 0)], f"{NAN} {NAN}", "one NaN reaches every owner"),
        Edge({}, [MAX, MAX], [([1, 1], MAX)], f"{MINUS_INF} {MINUS_INF}", "the sum comes first"),
        Edge(
            {},
            [2**24, 1, -(2**24)],
            [([1, 1, 1], 0)],
            f"4b800000 {ONE} cb800000",
            "in this order the 1 is lost, so r = 0",
        ),
        Edge({"accumulator": "adagrad", "eps": 0}, [1], [([0], 0)], NAN, "without eps, 0 / 0"),
    ],
    "adam": [*ADAPTIVE, COUPLED_DECAY],
    "adamw": [*ADAPTIVE, *DECOUPLED_DECAY],
    "adagrad": [
        *ADAPTIVE,
        COUPLED_DECAY,
        Edge({"lr_decay": inf}, 1, [1], NAN, "the first step multiplies lr_decay by 0"),
    ],
    "rmsprop": [
        *ADAPTIVE,
        COUPLED_DECAY,
        Edge({"alpha": 2}, 1, [1], NAN, "alpha above 1 is accepted, and makes v negative"),
        Edge({"alpha": 0, "eps": 0, "centered": True}, 1, [1], MINUS_INF, "the variance is 0"),
    ],
    "nadam": [
        *ADAPTIVE,
        COUPLED_DECAY,
        Edge({"momentum_decay": inf, "eps": 0}, 0, [1], "bfaaaaab", "mu = beta1 at once: 1 + 1/3"),
    ],
    "radam": [
        *RATES,
        Edge({"eps": 0}, 1, [0.0] * 5, ONE, "before the switch, nothing is divided by the root"),
        Edge({"eps": 0}, 1, [0.0] * 6, NAN, "after it, 0 / 0"),
        Edge({}, 1, [0.0] * 6, ONE, "eps keeps a zero gradient harmless"),
        Edge({}, 1, [HUGE], "f1800000", "an early step is as large as the gradient"),
        Edge({"betas": (0.5, 0.5)}, 1, [1], ZERO, "a rectifier that is not used may be NaN"),
        *NOT_FINITE,
        COUPLED_DECAY,
    ],
    "adamax": [
        *RATES,
        *EPSILON,
        Edge({"eps": 0}, 1, [SMALL], ZERO, "there is no square to underflow"),
        Edge({}, 1, [HUGE], ZERO, "nor to overflow"),
        *NOT_FINITE,
        COUPLED_DECAY,
    ],
    "adadelta": [
        *RATES,
        *EPSILON,
        Edge({"eps": 0}, 1, [1, 1], ONE, "and with no eps to start from, no cell ever moves"),
        Edge({"rho": 1}, 1, [1], ZERO, "at a rho of 1, both averages stay 0, and this is SGD"),
        STOPPED,
        *NOT_FINITE,
        COUPLED_DECAY,
    ],
    "lion": [
        *RATES,
        Edge({}, 1, [0.0], ONE, "the sign of zero is 0"),
        Edge({}, 1, [4, -1], ZERO, "also where the momentum cancels the gradient"),
        Edge({}, 1, [2 * TINY], ZERO, "a subnormal moves as far as any other"),
        Edge({}, 1, [TINY], ONE, "unless its share rounds to 0"),
        Edge({}, 1, [inf, -1], "bf800000", "an infinite gradient moves by lr, and for good"),
        Edge({}, 1, [inf, -inf], NAN, "infinities cancel"),
        Edge({}, 1, [nan], NAN, "the sign of NaN is NaN"),
        NO_DECAY,
        *DECOUPLED_DECAY,
    ],
    "lamb": [
        Edge({"lr": -0.0}, [1, -0.0], [[1, 1]], f"{ONE} {ZERO}", "lr = -0.0 only flips a zero"),
        Edge({"lr": inf}, [1, 1], [[1, 0.0]], f"{MINUS_INF} {NAN}", "an infinity, or inf × 0"),
        Edge({}, [1], [[0.0]], ONE, "an update of length 0 has a ratio of 1"),
        Edge({}, [0.0], [[1]], MINUS_HALF, "and so has a parameter of length 0"),
        Edge({}, [SMALL], [[1]], MINUS_HALF, "or one whose squares underflow"),
        Edge({}, [HUGE, 1], [[1, 0.0]], f"{MINUS_INF} {NAN}", "if they overflow, it is infinite"),
        Edge({}, [1, 0.0], [[HUGE, 1]], f"{ONE} bf800000", "a cell stops, another takes its share"),
        Edge({"eps": 0}, [1, 1], [[0.0, 1]], BOTH_NAN, "without eps, one 0 / 0 spoils all cells"),
        Edge({}, [1, 1], [[inf, 1]], BOTH_NAN, "so does an infinite gradient"),
        Edge({}, [1, 1], [[nan, 1]], BOTH_NAN, "and a NaN"),
    ],
    "adafactor": [
        Edge({"lr": -0.0}, [1, -0.0], [[1, 1]], f"{ONE} {ZERO}", "lr = -0.0 only flips a zero"),
        Edge({"lr": inf}, [1], [[1]], ZERO, "an infinite rate is capped at 1 / sqrt(t)"),
        Edge({"lr": inf, "weight_decay": 0.5}, [1], [[1]], MINUS_INF, "but not in the decay"),
        Edge({}, [0.0], [[1]], MINUS_HALF, "eps2 lets a parameter of size 0 move"),
        Edge({}, [[1, 1]], [[[0.0, 0.0]]], f"{ONE} {ONE}", "eps1 keeps a zero gradient harmless"),
        Edge({"eps": (0, 0.5)}, [[1, 1]], [[[0.0, 0.0]]], BOTH_NAN, "without it, 0 / 0"),
        Edge({}, [HUGE], [[1]], MINUS_INF, "the parameter's size overflows"),
        Edge({}, [1], [[HUGE]], NAN, "the square overflows, and the average takes 0 × inf"),
        Edge({}, [1, 1], [[nan, 1]], BOTH_NAN, "one NaN reaches all cells through the clipping"),
    ],
    "muon": [
        Edge({"lr": -0.0}, [[1, -0.0]], [[[1, 0]]], f"{ONE} {ZERO}", "lr = -0.0 only flips a zero"),
        Edge({"lr": inf}, [[1, 1]], [[[1, 0]]], f"{MINUS_INF} {NAN}", "an infinity, or inf × 0"),
        Edge({}, [[1]], [[[0.0]]], ONE, "eps keeps a zero gradient harmless"),
        Edge({"eps": 0}, [[1]], [[[0.0]]], NAN, "without it, 0 / 0"),
        Edge({"eps": 0}, [[1]], [[[SMALL]]], NAN, "the norm underflows, the gradient does not"),
        Edge({}, [[1, 1]], [[[HUGE, 1]]], f"{ONE} {ONE}", "the norm overflows, and no cell moves"),
        Edge({}, [[1, 1]], [[[inf, 1]]], BOTH_NAN, "inf / inf reaches all cells"),
        Edge({}, [[1, 1]], [[[nan, 1]]], BOTH_NAN, "and so does a NaN"),
        Edge({"ns_steps": 0}, [[0, 0]], [[[3, 4]]], "bf1a0000 bf4d0000", "0.6 and 0.8 in bfloat16"),
        Edge({"weight_decay": 0.5}, [[inf]], [[[1]]], INF, "decay scales p, so inf stays inf"),
    ],
}
