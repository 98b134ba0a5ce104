"""Adam and AdamW."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from steplaw import optim
from steplaw.catalog import common
from steplaw.catalog.common import Ar, Result
from steplaw.numbers.enclosure import Enclosure
from steplaw.oracle.cases import CELLWISE_CHECKS
from steplaw.oracle.rule import Cell, Fault, Option, Rule, Spelling, Update, cellwise, flag
from steplaw.rules import adam
from steplaw.rules.common import Stepped

_ADAM, _ADAMW = cellwise(adam.step), cellwise(adam.adamw_step)
_LARGEST = "max_exp_avg_sq"


def _beta(number: int, dyadic: tuple[float, ...], realistic: tuple[float, ...]) -> Option:
    return Option(
        f"beta{number}",
        realistic[0],
        dyadic,
        realistic,
        unusual=(0.0,),
        refused=(-0.5, 1.0),
        decay_rate=True,
        aliases=(f"b{number}", f"beta_{number}"),
        clause="moments",
    )


@dataclass(eq=False)
class _Parts:
    """What the direction of a step is made of."""

    ar: Ar
    eps: Enclosure
    m: Enclosure
    v: Enclosure
    c1: Enclosure  # the bias corrections
    c2: Enclosure

    def direction(self) -> Enclosure:
        return self.m / self.c1 / (self.ar.sqrt(self.v) / self.ar.sqrt(self.c2) + self.eps)


def _faults(update: Update) -> list[Fault]:
    def directed(direction: Callable[[_Parts, Any, Cell, dict[str, Any]], Enclosure]) -> Update:
        """The same moments and decay, with another direction. It may change the state."""

        def step(ar: Ar, o: Any, c: Cell) -> Result:
            state = dict(update(ar, o, c).state)
            v = state[_LARGEST if o.amsgrad else "exp_avg_sq"]
            corrections = (adam.bias_correction(ar, beta, c.t) for beta in (o.beta1, o.beta2))
            move = direction(_Parts(ar, o.eps, state["exp_avg"], v, *corrections), o, c, state)
            decays = update is _ADAMW and o.weight_decay is not None
            p = c.p - o.lr * o.weight_decay * c.p if decays else c.p
            return Stepped(p - o.lr * move, state)

        return step

    def varied(direction: Callable[[_Parts], Enclosure]) -> Update:
        return directed(lambda parts, *_: direction(parts))

    def largest_corrected(x: _Parts, o: Any, c: Cell, state: dict[str, Any]) -> Enclosure:
        if not o.amsgrad:
            return x.direction()
        state[_LARGEST] = x.ar.maximum(c.state.get(_LARGEST, x.ar.zero), state["exp_avg_sq"] / x.c2)
        return replace(x, v=state[_LARGEST], c2=x.ar.one).direction()

    def fed_back(x: _Parts, o: Any, c: Cell, state: dict[str, Any]) -> Enclosure:
        state["exp_avg_sq"] = x.v
        return x.direction()

    def running_powers(x: _Parts, o: Any, c: Cell, state: dict[str, Any]) -> Enclosure:
        for name in ("beta1", "beta2"):
            state[name] = c.state.get(name, x.ar.one) * getattr(o, name)
        return replace(x, c1=x.ar.one - state["beta1"], c2=x.ar.one - state["beta2"]).direction()

    def old_mean(x: _Parts, o: Any, c: Cell, _: object) -> Enclosure:
        return replace(x, m=c.state.get("exp_avg", x.ar.zero)).direction()

    def old_square(x: _Parts, o: Any, c: Cell, _: object) -> Enclosure:
        return replace(x, v=c.state.get("exp_avg_sq", x.ar.zero)).direction()

    bias = "bias-correction"
    table: list[tuple[str, str, str, Update]] = [
        (
            "eps-before-correction",
            "eps is added before the bias correction, the dialect of TensorFlow and Keras",
            "epsilon",
            varied(lambda x: x.m / x.c1 * x.ar.sqrt(x.c2) / (x.ar.sqrt(x.v) + x.eps)),
        ),
        (
            "eps-inside-root",
            "eps stands inside the square root, a dialect",
            "epsilon",
            varied(lambda x: x.m / x.c1 / x.ar.sqrt(x.v / x.c2 + x.eps)),
        ),
        (
            "no-correction",
            "there is no bias correction",
            bias,
            varied(lambda x: replace(x, c1=x.ar.one, c2=x.ar.one).direction()),
        ),
        (
            "first-moment-uncorrected",
            "the first moment has no bias correction",
            bias,
            varied(lambda x: replace(x, c1=x.ar.one).direction()),
        ),
        (
            "second-moment-uncorrected",
            "the second moment has no bias correction",
            bias,
            varied(lambda x: replace(x, c2=x.ar.one).direction()),
        ),
        (
            "correction-outside-root",
            "the second bias correction stands outside the square root",
            bias,
            varied(lambda x: replace(x, c2=x.c2 * x.c2).direction()),
        ),
        (
            "corrections-swapped",
            "the two bias corrections are swapped",
            bias,
            varied(lambda x: replace(x, c1=x.c2, c2=x.c1).direction()),
        ),
        ("old-first-moment", "the step reads the old first moment", "moments", directed(old_mean)),
        (
            "old-second-moment",
            "the step reads the old second moment",
            "moments",
            directed(old_square),
        ),
        (
            "betas-swapped",
            "beta1 and beta2 are swapped",
            "moments",
            lambda ar, o, c: update(ar, replace(o, beta1=o.beta2, beta2=o.beta1), c),
        ),
        (
            "amsgrad-corrected",
            "amsgrad takes the maximum after the bias correction, the dialect of Optax",
            "amsgrad",
            directed(largest_corrected),
        ),
        (
            "amsgrad-fed-back",
            "amsgrad's maximum is written back into the second moment",
            "amsgrad",
            directed(fed_back),
        ),
    ]
    powers = "after a beta changes, the bias correction uses the product of all betas so far"
    return [
        *(Fault(*row) for row in table),
        *common.counter_faults(update, bias),
        common.eps_underflow(update),
        Fault("running-powers", powers, bias, directed(running_powers), legal=True),
    ]


def _rule(name: str, summary: str, decay: Option, update: Update, own: list[Fault]) -> Rule:
    options = (
        common.LR,
        _beta(1, (0.5, 0.75), (0.9, 0.8, 0.95)),
        _beta(2, (0.75, 0.5), (0.999, 0.99, 0.95)),
        common.eps(1e-8),
        decay,
        flag("amsgrad", "amsgrad"),
        common.MAXIMIZE,
    )
    return Rule(
        name,
        summary,
        optim.AdamW if update is _ADAMW else optim.Adam,
        options,
        adam.Options,
        update,
        CELLWISE_CHECKS,
        (*own, *_faults(update)),
        spellings=(Spelling("betas", ("beta1", "beta2"), lambda *pair: pair, tuple),),
        counters=("step",),
    )


_COUPLED = Fault(
    "decay-coupled", "weight decay is added to the gradient, as in adam", "weight-decay", _ADAM
)
RULES = (
    _rule(
        "adam",
        "PyTorch's Adam, with AMSGrad",
        common.WEIGHT_DECAY,
        _ADAM,
        common.decay_faults(_ADAM, "weight-decay", like="adamw"),
    ),
    _rule(
        "adamw",
        "PyTorch's AdamW: Adam with decoupled weight decay",
        replace(common.WEIGHT_DECAY, default=0.01),
        _ADAMW,
        [_COUPLED, *common.without("decay-decoupled", common.decay_faults(_ADAMW, "weight-decay"))],
    ),
)
