"""Adam and AdamW."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from steplaw.catalog import common
from steplaw.catalog.common import Ar, Result
from steplaw.numbers.enclosure import Enclosure
from steplaw.oracle.rule import Cell, Fault, Update, update_of
from steplaw.rules import adam
from steplaw.rules.common import bias_correction
from steplaw.rules.rule import Stepped

_LARGEST = "max_exp_avg_sq"


@dataclass(eq=False)
class _Parts:
    """What the direction of a step is made of."""

    ar: Ar
    o: Any
    m: Enclosure
    v: Enclosure
    c1: Enclosure  # the bias corrections
    c2: Enclosure

    def direction(self) -> Enclosure:
        return self.m / self.c1 / adam.denominator(self.ar, self.o, self.v, self.c2)


def _faults(update: Update) -> list[Fault]:
    def directed(direction: Callable[[_Parts, Any, Cell, dict[str, Any]], Enclosure]) -> Update:
        """The same moments and decay, with another direction. It may change the state."""

        def step(ar: Ar, o: Any, c: Cell) -> Result:
            state = dict(update(ar, o, c).state)
            v = state[_LARGEST if o.amsgrad else "exp_avg_sq"]
            corrections = (bias_correction(ar, beta, c.t) for beta in (o.beta1, o.beta2))
            move = direction(_Parts(ar, o, state["exp_avg"], v, *corrections), o, c, state)
            return Stepped(common.moved(ar, o, c, o.lr * move), state)

        return step

    def varied(direction: Callable[[_Parts], Enclosure]) -> Update:
        return directed(lambda parts, *_: direction(parts))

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
            "amsgrad-fed-back",
            "amsgrad's maximum is written back into the second moment",
            "amsgrad",
            directed(fed_back),
        ),
    ]
    powers = "after a beta changes, the bias correction uses the product of all betas so far"
    return [
        *(Fault(*row) for row in table),
        *common.without("count-shared", common.counter_faults(update, bias)),
        *common.decay_faults(update, "weight-decay"),
        common.eps_underflow(update),
        Fault("running-powers", powers, bias, directed(running_powers), legal=True),
    ]


KNOWN: dict[str, dict[str, object]] = {
    "adam": {
        "faults": tuple(_faults(update_of(adam.step))),
        "released_ids": {
            "correction-none": "no-correction",
            "correction-first": "second-moment-uncorrected",
            "correction-second": "first-moment-uncorrected",
        },
    }
}
