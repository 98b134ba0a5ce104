"""SGD, and what other upstreams call so."""

from collections.abc import Iterable
from typing import TypedDict, Unpack

from steplaw.interface.optimizer import Optimizer, Params
from steplaw.interface.steps import WritesGradients
from steplaw.numbers.arrays import Tensor
from steplaw.numbers.precision import Contract
from steplaw.rules import BUILT_IN


class SGDOptions(TypedDict, total=False):
    lr: float
    momentum: float
    dampening: float
    weight_decay: float
    nesterov: bool
    maximize: bool


class SGD(Optimizer, rule=BUILT_IN["sgd"]):
    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        profile: str = "plain",
        precision: Contract | None = None,
        seed: int = 0,
    ) -> None:
        """`nesterov` needs a momentum, and no dampening. See spec/sgd.md."""
        options = SGDOptions(
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
            maximize=maximize,
        )
        self._start(params, options, profile, precision, seed)

    def configure(self, *, group: int | None = None, **options: Unpack[SGDOptions]) -> None:
        """Changes options in one group, or in all."""
        self._configure(group, options)

    def add_group(
        self, params: Iterable[Tensor] | None = None, **options: Unpack[SGDOptions]
    ) -> None:
        """Appends parameters, with options of their own over the constructor's."""
        self._add_group(params, options)


class RateOption(TypedDict, total=False):
    lr: float


class TapeSGD(Optimizer, rule=BUILT_IN["sgd.tape"]):
    def __init__(
        self,
        params: Params,
        lr: float,
        *,
        profile: str = "plain",
        precision: Contract | None = None,
        seed: int = 0,
    ) -> None:
        """Only a rate below zero is refused. See spec/sgd.tape.md."""
        options = RateOption(lr=lr)
        self._start(params, options, profile, precision, seed)

    def configure(self, *, group: int | None = None, **options: Unpack[RateOption]) -> None:
        """Changes options in one group, or in all."""
        self._configure(group, options)

    def add_group(
        self, params: Iterable[Tensor] | None = None, **options: Unpack[RateOption]
    ) -> None:
        """Appends parameters, with options of their own over the constructor's."""
        self._add_group(params, options)


class AutodiffSGD(Optimizer, rule=BUILT_IN["sgd.autodiff"]):
    def __init__(
        self,
        params: Params,
        lr: float,
        *,
        profile: str = "plain",
        precision: Contract | None = None,
        seed: int = 0,
    ) -> None:
        """The step adds `lr * g`. See spec/sgd.autodiff.md."""
        options = RateOption(lr=lr)
        self._start(params, options, profile, precision, seed)

    def configure(self, *, group: int | None = None, **options: Unpack[RateOption]) -> None:
        """Changes options in one group, or in all."""
        self._configure(group, options)

    def add_group(
        self, params: Iterable[Tensor] | None = None, **options: Unpack[RateOption]
    ) -> None:
        """Appends parameters, with options of their own over the constructor's."""
        self._add_group(params, options)


class ExecuTorchSGDOptions(TypedDict, total=False):
    lr: float
    momentum: float
    dampening: float
    weight_decay: float
    nesterov: bool


class ExecuTorchSGD(WritesGradients, rule=BUILT_IN["sgd.executorch"]):
    def __init__(
        self,
        params: Params,
        lr: float,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        *,
        profile: str = "plain",
        precision: Contract | None = None,
        seed: int = 0,
    ) -> None:
        """Weight decay and `nesterov` overwrite the gradient. See spec/sgd.executorch.md."""
        options = ExecuTorchSGDOptions(
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
        )
        self._start(params, options, profile, precision, seed)

    def configure(
        self, *, group: int | None = None, **options: Unpack[ExecuTorchSGDOptions]
    ) -> None:
        """Changes options in one group, or in all."""
        self._configure(group, options)

    def add_group(
        self, params: Iterable[Tensor] | None = None, **options: Unpack[ExecuTorchSGDOptions]
    ) -> None:
        """Appends parameters, with options of their own over the constructor's."""
        self._add_group(params, options)


class KerasSGDOptions(TypedDict, total=False):
    learning_rate: float
    momentum: float
    nesterov: bool
    weight_decay: float | None


class KerasSGD(Optimizer, rule=BUILT_IN["sgd.keras"]):
    def __init__(
        self,
        params: Params,
        learning_rate: float = 0.01,
        momentum: float = 0.0,
        nesterov: bool = False,
        weight_decay: float | None = None,
        *,
        profile: str = "plain",
        precision: Contract | None = None,
        seed: int = 0,
    ) -> None:
        """The velocity holds the learning rate. See spec/sgd.keras.md."""
        options = KerasSGDOptions(
            learning_rate=learning_rate,
            momentum=momentum,
            nesterov=nesterov,
            weight_decay=weight_decay,
        )
        self._start(params, options, profile, precision, seed)

    def configure(self, *, group: int | None = None, **options: Unpack[KerasSGDOptions]) -> None:
        """Changes options in one group, or in all."""
        self._configure(group, options)

    def add_group(
        self, params: Iterable[Tensor] | None = None, **options: Unpack[KerasSGDOptions]
    ) -> None:
        """Appends parameters, with options of their own over the constructor's."""
        self._add_group(params, options)


class OnnxMomentumOptions(TypedDict, total=False):
    lr: float
    alpha: float
    beta: float
    norm_coefficient: float
    mode: str


class OnnxMomentum(Optimizer, rule=BUILT_IN["sgd.onnx"]):
    def __init__(
        self,
        params: Params,
        lr: float,
        alpha: float = 0.0,
        beta: float = 1.0,
        norm_coefficient: float = 0.0,
        mode: str = "standard",
        *,
        profile: str = "plain",
        precision: Contract | None = None,
        seed: int = 0,
    ) -> None:
        """`mode` is "standard" or "nesterov". See spec/sgd.onnx.md."""
        options = OnnxMomentumOptions(
            lr=lr, alpha=alpha, beta=beta, norm_coefficient=norm_coefficient, mode=mode
        )
        self._start(params, options, profile, precision, seed)

    def configure(
        self, *, group: int | None = None, **options: Unpack[OnnxMomentumOptions]
    ) -> None:
        """Changes options in one group, or in all."""
        self._configure(group, options)

    def add_group(
        self, params: Iterable[Tensor] | None = None, **options: Unpack[OnnxMomentumOptions]
    ) -> None:
        """Appends parameters, with options of their own over the constructor's."""
        self._add_group(params, options)
