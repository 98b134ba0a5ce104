"""RMSprop."""

from dataclasses import replace
from typing import Any

from steplaw import optim
from steplaw.catalog import common
from steplaw.catalog.common import Ar, Result
from steplaw.oracle.cases import CELLWISE_CHECKS
from steplaw.oracle.rule import Cell, Fault, Option, Rule, Update, cellwise, flag
from steplaw.rules import rmsprop
from steplaw.rules.common import Stepped

_UPDATE = cellwise(rmsprop.step)


def _varied(
    *, eps_inside: bool = False, rate_inside: bool = False, stale: str = "", corrected: bool = False
) -> Update:
    """`stale` names the average that the divisor takes from before this step."""

    def step(ar: Ar, o: Any, c: Cell) -> Result:
        state = dict(_UPDATE(ar, o, c).state)
        read = state | {stale: c.state.get(stale, ar.zero)}
        variance = read["square_avg"]
        if o.centered:
            variance = variance - read["grad_avg"] * read["grad_avg"]
        if corrected:
            variance = variance / (ar.one - ar.power(o.alpha, c.t))
        divisor = ar.sqrt(variance + o.eps) if eps_inside else ar.sqrt(variance) + o.eps
        inner, outer = (o.lr, ar.one) if rate_inside else (ar.one, o.lr)
        move = inner * common.gradient(ar, o, c) / divisor
        if o.momentum is not None:
            move = move + o.momentum * c.state.get("momentum_buffer", ar.zero)
            state["momentum_buffer"] = move
        return Stepped(c.p - outer * move, state)

    return step


_EPS = "eps stands inside the square root"
_RATE = "the learning rate is folded into the momentum buffer"
_OTHERS = "the dialect of TensorFlow, Keras and Optax"
RULES = (
    Rule(
        "rmsprop",
        "PyTorch's RMSprop, centered or not, with momentum",
        optim.RMSprop,
        (
            common.LR,
            Option(
                "alpha",
                0.99,
                dyadic=(0.75, 0.5),
                realistic=(0.99, 0.9),
                unusual=(0.0,),
                refused=(-0.5,),
                decay_rate=True,
                aliases=("rho", "decay"),
                clause="square-average",
            ),
            common.eps(1e-8),
            common.WEIGHT_DECAY,
            # PyTorch makes the buffer on the first step or never.
            replace(common.MOMENTUM, may_start_late=False),
            flag("centered", "centered"),
            common.MAXIMIZE,
        ),
        rmsprop.Options,
        _UPDATE,
        CELLWISE_CHECKS,
        (
            Fault("eps-inside-root", f"{_EPS}, {_OTHERS}", "epsilon", _varied(eps_inside=True)),
            Fault("lr-in-buffer", f"{_RATE}, {_OTHERS}", "momentum", _varied(rate_inside=True)),
            Fault(
                "dialect-keras",
                f"{_EPS} and {_RATE}, {_OTHERS}",
                "how-upstreams-differ",
                _varied(eps_inside=True, rate_inside=True),
            ),
            Fault(
                "old-square-average",
                "the step divides by the square average before this gradient",
                "square-average",
                _varied(stale="square_avg"),
            ),
            Fault(
                "old-mean",
                "centering subtracts the mean before this gradient",
                "centered",
                _varied(stale="grad_avg"),
            ),
            Fault(
                "bias-corrected",
                "the square average is bias-corrected, as in adam",
                "square-average",
                _varied(corrected=True),
            ),
            Fault(
                "starts-at-one",
                "the square average starts at 1, the dialect of TensorFlow 1",
                "square-average",
                lambda ar, o, c: _UPDATE(
                    ar, o, replace(c, state={"square_avg": ar.one, **c.state})
                ),
            ),
            *common.decay_faults(_UPDATE, "weight-decay", like="Keras"),
            common.eps_underflow(_UPDATE),
        ),
        counters=("step",),
    ),
)
