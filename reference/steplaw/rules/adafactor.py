"""Adafactor (Shazeer and Stern 2018), as PyTorch defines it (spec/adafactor.md).

beta = 1 - t^beta2_decay
r = beta * r + (1 - beta) * (the mean of g^2 in each row)       and c likewise for columns
v = r * c / max(mean(r), eps1)                                  a vector averages g^2 itself
u = g / sqrt(max(v, eps1^2))
p = p - min(lr, 1 / sqrt(t)) * max(eps2, rms(p)) * u / max(1, rms(u) / d)
"""

from dataclasses import replace
from operator import neg
from typing import Protocol

from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.rules import common
from steplaw.rules.common import ZERO_OR_MORE, decayed_before, loss_gradient
from steplaw.rules.options import AUTOMATIC, Option, Spelling, several
from steplaw.rules.rule import COUNT, Choice, Rule
from steplaw.rules.step import State, Stepped


class Options(common.Decay[N], Protocol[N]):
    beta2_decay: N
    eps1: N
    eps2: N
    d: N


def step(ar: Arithmetic[N], o: Options[N], p: N, g: N, state: State[N], t: int) -> Stepped[N]:
    g = loss_gradient(ar, o, p, g)
    v, state = second_moment(ar, o, g, state, t)
    u = g / ar.sqrt(floored(ar, o, v, o.eps1 * o.eps1))
    if o.weight_decay is not None and o.chosen["decay"] == "before-rms":
        p = p * (ar.one - o.lr * o.weight_decay)
    alpha = step_size(ar, o, p, t)
    if o.weight_decay is not None and o.chosen["decay"] == "by-step-size":
        p = p * (ar.one - alpha * o.weight_decay)
    clipping = ar.maximum(ar.one, rms(ar, u) / o.d)
    return Stepped(decayed_before(ar, o, p) - alpha / clipping * u, state)


def second_moment(
    ar: Arithmetic[N], o: Options[N], g: N, state: State[N], t: int
) -> tuple[N, State[N]]:
    beta = ar.kept(ar.one - ar.real_power(t, o.beta2_decay))
    square = g * g + o.eps1 if o.chosen["eps"] == "added" else g * g
    axes = factored_axes(o, ar.shape(g))
    if axes is None:
        v = ar.lerp(state.get("variance", ar.zero), square, ar.one - beta)
        return v, {"variance": v}
    down, across = axes
    r = ar.lerp(state.get("row_var", ar.zero), ar.mean_along(square, across), ar.one - beta)
    c = ar.lerp(state.get("col_var", ar.zero), ar.mean_along(square, down), ar.one - beta)
    mean = floored(ar, o, ar.mean_along(ar.kept(r), down), o.eps1)
    return ar.kept(r) / mean * ar.kept(c), {"row_var": r, "col_var": c}


def step_size(ar: Arithmetic[N], o: Options[N], p: N, t: int) -> N:
    rate = o.lr
    if o.chosen["rate"] == "relative":
        rate = ar.minimum(rate, ar.one / ar.sqrt(ar.scalar(t)))
    return rate if o.chosen["rate"] == "as-given" else rate * ar.maximum(o.eps2, rms(ar, p))


def floored(ar: Arithmetic[N], o: Options[N], x: N, floor: N) -> N:
    return ar.maximum(x, floor) if o.chosen["eps"] == "floor" else x


def rms(ar: Arithmetic[N], x: N) -> N:
    x = ar.kept(x)
    return ar.sqrt(ar.mean_along(x * x, *range(len(ar.shape(x)))))


def factored_axes(o: Options[N], shape: tuple[int, ...]) -> tuple[int, int] | None:
    if len(shape) < 2:
        return None
    last_two = len(shape) - 2, len(shape) - 1
    if o.chosen["factors"] == "largest-from-128":
        first, second = sorted(sorted(range(len(shape)), key=shape.__getitem__)[-2:])
        return (first, second) if min(shape[first], shape[second]) >= 128 else None
    if o.chosen["factors"] == "over-16":
        pairs = (0, 1), last_two
        return next((pair for pair in pairs if min(shape[pair[0]], shape[pair[1]]) > 16), None)
    return last_two


_EPS = Option("any", 1e-3, domain=ZERO_OR_MORE, unusual=(0.0, -0.5), clause="epsilon")
ADAFACTOR = Rule(
    "adafactor",
    summary="PyTorch's Adafactor, which keeps only the row and column means of the squares",
    class_name="Adafactor",
    options=(
        common.learning_rate(1e-2),
        Option(
            "beta2_decay",
            -0.8,
            domain="[-inf, 0]",
            dyadic=(-1.0, -0.5),
            unusual=(0.0, 0.5),
            aliases=("beta_2_decay", "decay_rate"),
            clause="second-moment",
        ),
        replace(
            _EPS,
            name="eps1",
            default=AUTOMATIC,
            automatic=lambda fmt: 2 * fmt.unit_roundoff,
            dyadic=(0.5, 2.0),
            realistic=(1e-3, 1e-2),
            aliases=("epsilon_1",),
            kept_above_zero=True,
        ),
        replace(_EPS, name="eps2", dyadic=(0.25, 8.0), aliases=("epsilon_2", "eps_scale")),
        Option(
            "d",
            1.0,
            domain="[1, inf]",
            dyadic=(1.0, 1.25),
            unusual=(0.5,),
            aliases=("clip_threshold", "clipping_threshold"),
            clause="clipping",
        ),
        replace(common.WEIGHT_DECAY, aliases=("weight_decay_rate",)),
        common.MAXIMIZE,
    ),
    spellings=(several("eps", "eps1", "eps2"),),
    state={"variance": "like_param", "row_var": "reduced", "col_var": "reduced", "step": "counter"},
    choices={
        "eps": Choice(
            {
                "floor": "eps1 is a floor under the mean of the rows and under the root",
                "added": "eps1 is added to each square",
            },
            "epsilon",
        ),
        "rate": Choice(
            {
                "relative": "lr is capped at 1 / sqrt(t), and scaled by the parameter's size",
                "scaled": "lr has no cap, and is scaled by the parameter's size",
                "as-given": "lr has no cap, and is not scaled by the parameter's size",
            },
            "step-size",
        ),
        "decay": Choice(
            {
                "decoupled": common.DECAY.values["decoupled"],
                "before-rms": "weight decay shrinks the parameter before its size is taken",
                "without-lr": common.DECAY.values["without-lr"],
                "by-step-size": "weight decay is scaled by the step size, not by lr",
                "coupled": common.DECAY.values["coupled"],
            },
            "weight-decay",
            needs="weight_decay",
        ),
        "factors": Choice(
            {
                "last-two": "the last two axes are factored",
                "largest-from-128": "the two largest axes are factored, if both reach 128",
                "over-16": "the first two axes are factored, or else the last two, if both "
                "exceed 16",
            },
            "second-moment",
        ),
        "count": COUNT,
    },
    step=step,
)
_ADDED = ADAFACTOR.choose(eps="added")
_SHARED, _EPS1 = _ADDED.choose(count="shared"), Spelling("eps", ("eps1",))
_POSITIVE_DECAY = Spelling("decay_rate", ("beta2_decay",), neg, lambda rate: (-rate,))
_OPTAX = _ADDED.choose(rate="scaled", decay="without-lr", factors="largest-from-128")
_TIMM = _ADDED.choose(rate="as-given", factors="over-16")
RULES = (
    ADAFACTOR,
    replace(_OPTAX, spellings=(_EPS1, _POSITIVE_DECAY)).named(
        "adafactor.optax", "Optax's adafactor", eps1=1e-30
    ),
    _SHARED.choose(decay="before-rms").named(
        "adafactor.keras", "Keras's Adafactor", lr=1e-3, eps1=1e-30
    ),
    _SHARED.choose(rate="scaled", decay="by-step-size").named(
        "adafactor.mlx", "MLX's Adafactor, with relative_step=False", eps1=1e-30
    ),
    replace(_TIMM, spellings=(_EPS1,)).named("adafactor.timm", "timm's Adafactor", eps1=1e-30),
    _ADDED.choose(rate="scaled", decay="by-step-size").named(
        "adafactor.transformers", "transformers' Adafactor, with relative_step=False", eps1=1e-30
    ),
)
