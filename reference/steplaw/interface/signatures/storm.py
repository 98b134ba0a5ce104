"""The two forms of STORM."""

from collections.abc import Iterable
from typing import TypedDict, Unpack

from steplaw.interface.optimizer import Params
from steplaw.interface.steps import StepsTogether, TakesRows
from steplaw.numbers.arrays import Tensor
from steplaw.numbers.precision import Contract
from steplaw.rules import BUILT_IN


class StormOptions(TypedDict, total=False):
    k: float
    w: float
    c: float


class Storm(StepsTogether, rule=BUILT_IN["storm"]):
    def __init__(
        self,
        params: Params,
        k: float,
        w: float,
        c: float,
        *,
        profile: str = "plain",
        precision: Contract | None = None,
        seed: int = 0,
    ) -> None:
        """The step size is `k / (w + sum of squares)^(1/3)`. See spec/storm.md."""
        options = StormOptions(k=k, w=w, c=c)
        self._start(params, options, profile, precision, seed)

    def configure(self, *, group: int | None = None, **options: Unpack[StormOptions]) -> None:
        """Changes options in one group, or in all."""
        self._configure(group, options)

    def add_group(
        self, params: Iterable[Tensor] | None = None, **options: Unpack[StormOptions]
    ) -> None:
        """Refuses: this rule steps all parameters together."""
        self._add_group(params, options)


class Caffe2StormOptions(TypedDict, total=False):
    lr: float
    momentum: float
    beta: float
    grad_sq_init: float


class Caffe2Storm(TakesRows, rule=BUILT_IN["storm.caffe2"]):
    def __init__(
        self,
        params: Params,
        lr: float,
        momentum: float = 10.0,
        beta: float = 0.1,
        grad_sq_init: float = 0.01,
        *,
        profile: str = "caffe2",
        precision: Contract | None = None,
        seed: int = 0,
    ) -> None:
        """A negative `lr` descends. See spec/storm.caffe2.md."""
        options = Caffe2StormOptions(lr=lr, momentum=momentum, beta=beta, grad_sq_init=grad_sq_init)
        self._start(params, options, profile, precision, seed)

    def configure(self, *, group: int | None = None, **options: Unpack[Caffe2StormOptions]) -> None:
        """Changes options in one group, or in all."""
        self._configure(group, options)

    def add_group(
        self, params: Iterable[Tensor] | None = None, **options: Unpack[Caffe2StormOptions]
    ) -> None:
        """Appends parameters, with options of their own over the constructor's."""
        self._add_group(params, options)
