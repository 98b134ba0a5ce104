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
        (-0.0, 1, 1, ONE, "A rate of -0.0 leaves a nonzero parameter as it is."),
        (-0.0, -0.0, 1, ZERO, "A rate of -0.0 can flip the sign of a zero."),
        (0.0, -0.0, 1, MINUS_ZERO, "A rate of +0.0 keeps the sign of this zero."),
        (-0.0, 1, inf, NAN, "A zero rate still multiplies, and 0 × inf is NaN."),
        (nan, 1, 0.0, NAN, "A NaN rate makes every cell NaN."),
        (inf, 1, 1, MINUS_INF, "An infinite rate gives an infinite parameter."),
        (inf, 1, 0.0, NAN, "An infinite rate times a zero gradient is NaN."),
        (1, 1, nan, NAN, "A NaN gradient is not ignored."),
        (1, inf, inf, NAN, "The difference inf − inf is NaN."),
        (1, 1, 1, ZERO, "Exact cancellation gives +0."),
        (1, MAX, -MAX, INF, "An overflow gives inf, not the largest finite number."),
        (0.5, 0.0, 3 * TINY, "80000002", "A tie between subnormals rounds to even."),
    ]
    return [
        Edge({rate: lr} if lr != 1 else {}, p, [sign * g], bits, why)
        for lr, p, g, bits, why in rows
    ]


NO_DECAY = Edge({}, inf, [1], INF, "A weight decay of 0 is skipped, so no 0 × inf arises.")
WITH_BUFFER = [
    NO_DECAY,
    Edge({"weight_decay": 0.5}, inf, [1], NAN, "Weight decay computes inf − inf."),
    Edge(
        {"lr": 0, "momentum": 0.5}, 1, [MAX, MAX], NAN, "The buffer overflows, and 0 × inf is NaN."
    ),
]

RATES = [
    Edge({"lr": -0.0}, 1, [1], ONE, "A rate of -0.0 leaves a nonzero parameter as it is."),
    Edge({"lr": -0.0}, -0.0, [1], ZERO, "A rate of -0.0 can flip the sign of a zero."),
    Edge({"lr": inf}, 1, [1], MINUS_INF, "An infinite rate gives an infinite parameter."),
    Edge({"lr": inf}, 1, [0.0], NAN, "An infinite rate times a zero gradient is NaN."),
]
EPSILON = [
    Edge({}, 1, [0.0], ONE, "With a zero gradient, eps prevents 0 / 0."),
    Edge({"eps": 0}, 1, [0.0], NAN, "Without eps, a zero gradient gives 0 / 0."),
    Edge({"eps": 1e-50}, 1, [0.0], NAN, "This eps rounds to 0 in float32."),
]
STOPPED = Edge({}, 1, [HUGE, 1], ONE, "The square overflows, so the cell never moves again.")
NOT_FINITE = [
    Edge({}, 1, [inf], NAN, "An infinite gradient gives NaN, not an infinity."),
    Edge({}, 1, [nan], NAN, "A NaN gradient is not ignored."),
    NO_DECAY,
]
UNDERFLOW = Edge({"eps": 0}, 1, [SMALL], MINUS_INF, "The square underflows, so the divisor is 0.")
ADAPTIVE = [*RATES, *EPSILON, UNDERFLOW, STOPPED, *NOT_FINITE]
DECOUPLED_DECAY = [
    Edge({"weight_decay": 0.5}, inf, [1], INF, "Decay multiplies p, so inf stays inf."),
    Edge({"weight_decay": 1}, inf, [1], NAN, "The decay factor is 0, and 0 × inf is NaN."),
]
COUPLED_DECAY = Edge(
    {"weight_decay": 0.5}, inf, [1], NAN, "Weight decay makes the gradient infinite."
)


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
        Edge({"lr": -1e-50}, -0.0, [1], ZERO, "This rate is -0.0 in float32."),
        Edge({"lr": 1e39}, 1, [1], MINUS_INF, "This rate is inf in float32."),
    ],
    "sgd.executorch": [
        *descent(),
        *WITH_BUFFER,
        Edge({"lr": -inf}, 1, [1], INF, "Even this rate is accepted."),
    ],
    "sgd.autodiff": [
        *descent(sign=-1),
        Edge({"lr": -inf}, 1, [-1], INF, "Even this rate is accepted."),
    ],
    "sgd.keras": [
        *descent("learning_rate"),
        NO_DECAY,
        Edge({"weight_decay": 0.5}, inf, [1], NAN, "Weight decay computes inf − inf."),
        Edge(
            {"learning_rate": 0, "momentum": 0.5},
            1,
            [MAX, MAX],
            ONE,
            "The rate multiplies g first, so nothing overflows.",
        ),
    ],
    "sgd.onnx": [
        *descent(),
        Edge({}, inf, [1], NAN, "A norm_coefficient of 0 is multiplied by the infinite p."),
        Edge({}, 1, [inf, 1], NAN, "An alpha of 0 is multiplied by the infinite buffer."),
        Edge({}, -0.0, [-0.0], MINUS_ZERO, "Adding the zero buffer turns g into +0."),
    ],
    "storm": [
        Edge({"k": -0.0}, [1, -0.0], once(1, 0.0), f"{ONE} {ZERO}", "Only a zero's sign changes."),
        Edge({"k": nan}, [1], once(1), NAN, "A NaN k makes every cell NaN."),
        Edge(
            {"k": inf}, [1, 1], once(1, 0.0), f"{MINUS_INF} {NAN}", "Where g is 0, inf × 0 is NaN."
        ),
        Edge({"w": 0}, [1], once(0.0), NAN, "The step size is infinite, and inf × 0 is NaN."),
        Edge({"w": -9}, [1], once(1), NAN, "The power of a negative number is NaN."),
        Edge({}, [1, 1], once(HUGE, 1), f"{ONE} {ONE}", "One square overflows, so no cell moves."),
        Edge({}, [1, 1], once(inf, 1), f"{NAN} {ONE}", "The step size is 0, and 0 × inf is NaN."),
        Edge({}, [1, 1], once(nan, 0.0), f"{NAN} {NAN}", "One NaN reaches all cells through S."),
        Edge({}, [1], [([1], [nan])], "3f000000", "The first step ignores h."),
        Edge({}, [1], [*once(1), ([0], [nan])], NAN, "The second step uses h."),
    ],
    "storm.caffe2": [
        Edge({"lr": -0.0}, [1], [[1]], ONE, "A rate of -0.0 leaves a nonzero parameter as it is."),
        Edge({"lr": nan}, [1], [[1]], NAN, "A NaN rate makes every cell NaN."),
        Edge({"lr": inf}, [1, 1], [[1, 0.0]], f"{INF} {NAN}", "Where g is 0, inf × 0 is NaN."),
        Edge({"beta": -1}, [1], [[1]], MINUS_INF, "The rate is infinite when beta + S is 0."),
        Edge({"beta": -9}, [1], [[1]], NAN, "The power of a negative number is NaN."),
        Edge({}, [1, 1], [[HUGE, 1]], f"{ONE} {ONE}", "One square overflows, so no cell moves."),
        Edge({}, [1, 1], [[inf, 1]], f"{NAN} {ONE}", "The rate is 0, and one m is inf − inf."),
        Edge({}, [1, 1], [[nan, 0.0]], f"{NAN} {NAN}", "One NaN reaches all cells through S."),
        Edge({"momentum": 16}, [1], [[1]], "bf800000", "Here alpha is 4, and is not clamped."),
    ],
    "regression": [
        Edge(
            {"lr": -0.0}, [1], [([1], 0)], ONE, "A rate of -0.0 leaves a nonzero weight as it is."
        ),
        Edge({"lr": nan}, [1], [([1], 0)], NAN, "A NaN rate makes every weight NaN."),
        Edge(
            {"lr": inf},
            [1, 1],
            [([1, 0], 0)],
            f"{MINUS_INF} {NAN}",
            "Where g is 0, inf × 0 is NaN.",
        ),
        Edge({}, [inf, 1], [([0, 1], 0)], f"{NAN} {NAN}", "The residual contains inf × 0."),
        Edge({}, [1, 1], [([nan, 0], 0)], f"{NAN} {NAN}", "One NaN reaches every owner."),
        Edge(
            {},
            [MAX, MAX],
            [([1, 1], MAX)],
            f"{MINUS_INF} {MINUS_INF}",
            "The sum overflows before y is subtracted.",
        ),
        Edge(
            {},
            [2**24, 1, -(2**24)],
            [([1, 1, 1], 0)],
            f"4b800000 {ONE} cb800000",
            "Summed in this order, the 1 is lost and r is 0.",
        ),
        Edge(
            {"accumulator": "adagrad", "eps": 0},
            [1],
            [([0], 0)],
            NAN,
            "Without eps, a zero gradient gives 0 / 0.",
        ),
    ],
    "adam": [*ADAPTIVE, COUPLED_DECAY],
    "adamw": [*ADAPTIVE, *DECOUPLED_DECAY],
    "adagrad": [
        *ADAPTIVE,
        COUPLED_DECAY,
        Edge({"lr_decay": inf}, 1, [1], NAN, "The first step multiplies lr_decay by 0."),
    ],
    "rmsprop": [
        *ADAPTIVE,
        COUPLED_DECAY,
        Edge({"alpha": 2}, 1, [1], NAN, "An alpha above 1 is accepted, and makes v negative."),
        Edge(
            {"alpha": 0, "eps": 0, "centered": True},
            1,
            [1],
            MINUS_INF,
            "The variance is 0, and so is the divisor.",
        ),
    ],
    "nadam": [
        *ADAPTIVE,
        COUPLED_DECAY,
        Edge(
            {"momentum_decay": inf, "eps": 0},
            0,
            [1],
            "bfaaaaab",
            "Here mu is beta1 from the start, and the move is 1 + 1/3.",
        ),
    ],
    "radam": [
        *RATES,
        Edge({"eps": 0}, 1, [0.0] * 5, ONE, "The first five steps do not divide by the root."),
        Edge({"eps": 0}, 1, [0.0] * 6, NAN, "The sixth step computes 0 / 0."),
        Edge({}, 1, [0.0] * 6, ONE, "With a zero gradient, eps prevents 0 / 0."),
        Edge({}, 1, [HUGE], "f1800000", "An early move is as large as the gradient."),
        Edge({"betas": (0.5, 0.5)}, 1, [1], ZERO, "The factor r is NaN here, but is not used."),
        *NOT_FINITE,
        COUPLED_DECAY,
    ],
    "adamax": [
        *RATES,
        *EPSILON,
        Edge({"eps": 0}, 1, [SMALL], ZERO, "The rule has no square that could underflow."),
        Edge({}, 1, [HUGE], ZERO, "The rule has no square that could overflow."),
        *NOT_FINITE,
        COUPLED_DECAY,
    ],
    "adadelta": [
        *RATES,
        *EPSILON,
        Edge({"eps": 0}, 1, [1, 1], ONE, "Without eps, no cell ever moves."),
        Edge({"rho": 1}, 1, [1], ZERO, "Both averages stay 0, so this is plain SGD."),
        STOPPED,
        *NOT_FINITE,
        COUPLED_DECAY,
    ],
    "lion": [
        *RATES,
        Edge({}, 1, [0.0], ONE, "The sign of zero is 0."),
        Edge({}, 1, [4, -1], ZERO, "At step 2 the momentum cancels the gradient."),
        Edge({}, 1, [2 * TINY], ZERO, "A subnormal gradient gives a full step."),
        Edge({}, 1, [TINY], ONE, "Here (1 - beta1) × g rounds to 0."),
        Edge({}, 1, [inf, -1], "bf800000", "An infinite m fixes the sign of later steps."),
        Edge({}, 1, [inf, -inf], NAN, "The difference inf − inf is NaN."),
        Edge({}, 1, [nan], NAN, "The sign of NaN is NaN."),
        NO_DECAY,
        *DECOUPLED_DECAY,
    ],
    "lamb": [
        Edge({"lr": -0.0}, [1, -0.0], [[1, 1]], f"{ONE} {ZERO}", "Only a zero's sign changes."),
        Edge(
            {"lr": inf}, [1, 1], [[1, 0.0]], f"{MINUS_INF} {NAN}", "Where g is 0, inf × 0 is NaN."
        ),
        Edge({}, [1], [[0.0]], ONE, "The norm of u is 0, so the trust ratio is 1."),
        Edge({}, [0.0], [[1]], MINUS_HALF, "The norm of p is 0, so the trust ratio is 1."),
        Edge({}, [SMALL], [[1]], MINUS_HALF, "The norm of p underflows to 0."),
        Edge({}, [HUGE, 1], [[1, 0.0]], f"{MINUS_INF} {NAN}", "The norm of p overflows."),
        Edge(
            {},
            [1, 0.0],
            [[HUGE, 1]],
            f"{ONE} bf800000",
            "One v overflows, so only the other cell moves.",
        ),
        Edge(
            {"eps": 0},
            [1, 1],
            [[0.0, 1]],
            BOTH_NAN,
            "One 0 / 0 reaches all cells through the norm.",
        ),
        Edge({}, [1, 1], [[inf, 1]], BOTH_NAN, "One infinite gradient makes all cells NaN."),
        Edge({}, [1, 1], [[nan, 1]], BOTH_NAN, "One NaN gradient makes all cells NaN."),
    ],
    "adafactor": [
        Edge({"lr": -0.0}, [1, -0.0], [[1, 1]], f"{ONE} {ZERO}", "Only a zero's sign changes."),
        Edge({"lr": inf}, [1], [[1]], ZERO, "An infinite rate is capped at 1 / sqrt(t)."),
        Edge(
            {"lr": inf, "weight_decay": 0.5},
            [1],
            [[1]],
            MINUS_INF,
            "Weight decay uses the uncapped rate.",
        ),
        Edge({}, [0.0], [[1]], MINUS_HALF, "A parameter of 0 moves, because of eps2."),
        Edge(
            {},
            [[1, 1]],
            [[[0.0, 0.0]]],
            f"{ONE} {ONE}",
            "With a zero gradient, eps1 prevents 0 / 0.",
        ),
        Edge(
            {"eps": (0, 0.5)},
            [[1, 1]],
            [[[0.0, 0.0]]],
            BOTH_NAN,
            "Without eps1, a zero gradient gives 0 / 0.",
        ),
        Edge({}, [HUGE], [[1]], MINUS_INF, "The root mean square of p overflows."),
        Edge({}, [1], [[HUGE]], NAN, "The square overflows, and averaging it computes 0 × inf."),
        Edge({}, [1, 1], [[nan, 1]], BOTH_NAN, "One NaN reaches all cells through the clipping."),
    ],
    "muon": [
        Edge({"lr": -0.0}, [[1, -0.0]], [[[1, 0]]], f"{ONE} {ZERO}", "Only a zero's sign changes."),
        Edge(
            {"lr": inf}, [[1, 1]], [[[1, 0]]], f"{MINUS_INF} {NAN}", "Where g is 0, inf × 0 is NaN."
        ),
        Edge({}, [[1]], [[[0.0]]], ONE, "With a zero gradient, eps prevents 0 / 0."),
        Edge({"eps": 0}, [[1]], [[[0.0]]], NAN, "Without eps, a zero gradient gives 0 / 0."),
        Edge({"eps": 0}, [[1]], [[[SMALL]]], NAN, "The norm underflows, so the divisor is 0."),
        Edge({}, [[1, 1]], [[[HUGE, 1]]], f"{ONE} {ONE}", "The norm overflows, so no cell moves."),
        Edge({}, [[1, 1]], [[[inf, 1]]], BOTH_NAN, "The NaN of inf / inf reaches all cells."),
        Edge({}, [[1, 1]], [[[nan, 1]]], BOTH_NAN, "One NaN reaches all cells."),
        Edge(
            {"ns_steps": 0},
            [[0, 0]],
            [[[3, 4]]],
            "bf1a0000 bf4d0000",
            "The moves are 0.6 and 0.8, rounded to bfloat16.",
        ),
        Edge({"weight_decay": 0.5}, [[inf]], [[[1]]], INF, "Decay multiplies p, so inf stays inf."),
    ],
}
