"""RMSprop."""

from typing import Any

from steplaw.catalog import common
from steplaw.catalog.common import Ar, Result
from steplaw.oracle.rule import Cell, Fault, Update, update_of
from steplaw.rules import rmsprop
from steplaw.rules.common import root_with_eps
from steplaw.rules.rule import Stepped

_UPDATE = update_of(rmsprop.step)


def _varied(*, stale: str = "", corrected: bool = False) -> Update:
    """`stale` names the average that the divisor takes from before this step."""

    def step(ar: Ar, o: Any, c: Cell) -> Result:
        state = dict(_UPDATE(ar, o, c).state)
        read = state | {stale: c.state.get(stale, ar.zero)}
        variance = read["square_avg"]
        if o.centered:
            variance = variance - read["grad_avg"] * read["grad_avg"]
        if corrected:
            variance = variance / (ar.one - ar.power(o.alpha, c.t))
        divisor = root_with_eps(ar, o, variance)
        inner, outer = (o.lr, ar.one) if o.chosen["lr"] == "in-buffer" else (ar.one, o.lr)
        move = inner * common.gradient(ar, o, c) / divisor
        if o.momentum is not None:
            move = move + o.momentum * c.state.get("momentum_buffer", ar.zero)
            state["momentum_buffer"] = move
        return Stepped(common.moved(ar, o, c, outer * move), state)

    return step


_FAULTS = (
    Fault(
        "dialect-keras",
        "eps stands inside the root, and the learning rate is folded into the momentum buffer",
        "how-upstreams-differ",
        choices={"eps": "inside-root", "lr": "in-buffer"},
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
    *common.decay_faults(_UPDATE, "weight-decay"),
    common.eps_underflow(_UPDATE),
)
KNOWN: dict[str, dict[str, object]] = {"rmsprop": {"faults": _FAULTS}}
