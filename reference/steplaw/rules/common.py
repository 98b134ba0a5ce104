"""Options, choices and terms that several rules share.

Where a dyadic value is subtracted from 1, the difference is a power of two, so that a kernel
which divides by it is still exact.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol

from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.numbers.formats import FLOAT32, Format
from steplaw.rules.options import Option
from steplaw.rules.rule import Choice
from steplaw.rules.step import State

ZERO_OR_MORE = "[0, inf]"
MAXIMIZE = Option("maximize", False, keyword_only=True)
DECOUPLES = Option("decoupled_weight_decay", False, clause="weight-decay")
MOMENTUM = Option(
    "momentum",
    0.0,
    domain=ZERO_OR_MORE,
    dyadic=(0.5, 0.75),
    realistic=(0.9, 0.99, 0.1),
    unusual=(1.0, 1.5, -0.5),
    none_when_off=True,
    clause="momentum",
)
WEIGHT_DECAY = Option(
    "weight_decay",
    0.0,
    domain=ZERO_OR_MORE,
    dyadic=(0.25, 0.5),
    realistic=(0.01, 1e-4, 0.1),
    unusual=(2.0, -0.25),
    none_when_off=True,
    clause="weight-decay",
)


def learning_rate(default: float | None) -> Option:
    return Option(
        "lr",
        default,
        domain=ZERO_OR_MORE,
        dyadic=(1.0, 0.25),
        realistic=(0.01, 0.1, 0.001, 0.3),
        unusual=(3.0, -0.125),
    )


def eps(default: float) -> Option:
    return Option(
        "eps",
        default,
        domain=ZERO_OR_MORE,
        dyadic=(0.5, 0.125),
        realistic=(default, 1e-6, 1e-3),
        unusual=(0.0, -0.5),
        kept_above_zero=True,
        clause="epsilon",
    )


def beta(name: str, dyadic: tuple[float, ...], realistic: tuple[float, ...]) -> Option:
    option = Option(name, realistic[0], domain="[0, 1)", unusual=(0.0, -0.5, 1.0), clause="moments")
    return replace(option, dyadic=dyadic, realistic=realistic)


BETA1 = beta("beta1", (0.5, 0.75), (0.9, 0.8, 0.95))
BETA2 = beta("beta2", (0.75, 0.5), (0.999, 0.99, 0.95))


def accepting_nan(option: Option) -> Option:
    return replace(option, accepts_nan=True)


def never_refused(option: Option) -> Option:
    return replace(option, domain=None)


def rate_of_float32(fmt: Format) -> float:
    """PyTorch's adaptive optimizers pass the step size as a float32, to the half formats too."""
    return max(fmt.largest, FLOAT32.largest)


DECAY = Choice(
    {
        "coupled": "weight decay is added to the gradient",
        "decoupled": "weight decay is decoupled: it shrinks the parameter, by lr * weight_decay",
        "after-update": "weight decay shrinks the parameter after the update",
        "without-lr": "weight decay shrinks the parameter without being scaled by lr",
    },
    "weight-decay",
    needs="weight_decay",
)
DECOUPLED_DECAY = replace(DECAY, values={"decoupled": "", **DECAY.values})
RATE_AND_BUFFER = Choice(
    {
        "outside-buffer": "the learning rate multiplies the momentum buffer",
        "in-buffer": "the learning rate is folded into the momentum buffer",
    },
    "momentum",
    needs="momentum",
)

# What these terms read of a step's options. An option that is `None` is off.


class Shrinking(Protocol[N]):
    lr: N
    weight_decay: N | None
    chosen: Mapping[str, str]


class Decay(Shrinking[N], Protocol[N]):
    maximize: bool


class Moments(Protocol[N]):
    beta1: N
    beta2: N


class Root(Protocol[N]):
    eps: N
    chosen: Mapping[str, str]


def decay_kind(o: Shrinking[N]) -> str:
    """Some rules have a flag beside the choice."""
    return "decoupled" if getattr(o, DECOUPLES.name, False) else o.chosen["decay"]


def loss_gradient(ar: Arithmetic[N], o: Decay[N], p: N, g: N) -> N:
    """The gradient of what is minimized: the loss or its negative, plus a coupled decay's term."""
    if o.maximize:
        g = -g
    if o.weight_decay is not None and decay_kind(o) == "coupled":
        g = ar.multiply_add(o.weight_decay, p, g)
    return g


def decayed_before(ar: Arithmetic[N], o: Shrinking[N], p: N) -> N:
    if o.weight_decay is not None and decay_kind(o) == "decoupled":
        p = p * (ar.one - o.lr * o.weight_decay)
    if o.weight_decay is not None and decay_kind(o) == "without-lr":
        p = p * (ar.one - o.weight_decay)
    return p


def decayed_after(ar: Arithmetic[N], o: Shrinking[N], p: N) -> N:
    if o.weight_decay is not None and decay_kind(o) == "after-update":
        p = p * (ar.one - o.lr * o.weight_decay)
    return p


def moments(ar: Arithmetic[N], o: Moments[N], g: N, state: State[N]) -> tuple[N, N]:
    """Adam's moving averages of the gradient and of its square."""
    m = ar.lerp(state.get("exp_avg", ar.zero), g, ar.one - o.beta1)
    v = ar.add_products(o.beta2, state.get("exp_avg_sq", ar.zero), (ar.one - o.beta2) * g, g)
    return m, v


def bias_correction(ar: Arithmetic[N], beta: N, t: int) -> N:
    """The total weight that t steps of a moving average have given to their inputs."""
    return ar.one - ar.power(beta, t)


EPS_AND_ROOT = Choice(
    {"outside": "eps is added to the root", "inside-root": "eps stands inside the square root"},
    "epsilon",
)


def root_with_eps(ar: Arithmetic[N], o: Root[N], x: N) -> N:
    return ar.sqrt(x + o.eps) if o.chosen["eps"] == "inside-root" else ar.sqrt(x) + o.eps
