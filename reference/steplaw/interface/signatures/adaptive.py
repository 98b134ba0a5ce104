"""The adaptive rules that have no `betas`, and Muon."""

from collections.abc import Iterable
from typing import TypedDict, Unpack

from steplaw.interface.optimizer import Optimizer, Params
from steplaw.numbers.arrays import Tensor
from steplaw.numbers.precision import Contract
from steplaw.rules import BUILT_IN


class AdagradOptions(TypedDict, total=False):
    lr: float
    lr_decay: float
    weight_decay: float
    initial_accumulator_value: float
    eps: float
    maximize: bool


class Adagrad(Optimizer, rule=BUILT_IN["adagrad"]):
    def __init__(
        self,
        params: Params,
        lr: float = 0.01,
        lr_decay: float = 0.0,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
        profile: str = "plain",
        precision: Contract | None = None,
        seed: int = 0,
    ) -> None:
        """Step t takes the rate `lr / (1 + (t - 1) * lr_decay)`. See spec/adagrad.md."""
        options = AdagradOptions(
            lr=lr,
            lr_decay=lr_decay,
            weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value,
            eps=eps,
            maximize=maximize,
        )
        self._start(params, options, profile, precision, seed)

    def configure(self, *, group: int | None = None, **options: Unpack[AdagradOptions]) -> None:
        """Changes options in one group, or in all."""
        self._configure(group, options)

    def add_group(
        self, params: Iterable[Tensor] | None = None, **options: Unpack[AdagradOptions]
    ) -> None:
        """Appends parameters, with options of their own over the constructor's."""
        self._add_group(params, options)


class RMSpropOptions(TypedDict, total=False):
    lr: float
    alpha: float
    eps: float
    weight_decay: float
    momentum: float
    centered: bool
    maximize: bool


class RMSprop(Optimizer, rule=BUILT_IN["rmsprop"]):
    def __init__(
        self,
        params: Params,
        lr: float = 0.01,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
        *,
        maximize: bool = False,
        profile: str = "plain",
        precision: Contract | None = None,
        seed: int = 0,
    ) -> None:
        """`alpha` is the decay rate of the square average. See spec/rmsprop.md."""
        options = RMSpropOptions(
            lr=lr,
            alpha=alpha,
            eps=eps,
            weight_decay=weight_decay,
            momentum=momentum,
            centered=centered,
            maximize=maximize,
        )
        self._start(params, options, profile, precision, seed)

    def configure(self, *, group: int | None = None, **options: Unpack[RMSpropOptions]) -> None:
        """Changes options in one group, or in all."""
        self._configure(group, options)

    def add_group(
        self, params: Iterable[Tensor] | None = None, **options: Unpack[RMSpropOptions]
    ) -> None:
        """Appends parameters, with options of their own over the constructor's."""
        self._add_group(params, options)


class AdadeltaOptions(TypedDict, total=False):
    lr: float
    rho: float
    eps: float
    weight_decay: float
    maximize: bool


class Adadelta(Optimizer, rule=BUILT_IN["adadelta"]):
    def __init__(
        self,
        params: Params,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0.0,
        *,
        maximize: bool = False,
        profile: str = "plain",
        precision: Contract | None = None,
        seed: int = 0,
    ) -> None:
        """`rho` is the decay rate of both averages. See spec/adadelta.md."""
        options = AdadeltaOptions(
            lr=lr, rho=rho, eps=eps, weight_decay=weight_decay, maximize=maximize
        )
        self._start(params, options, profile, precision, seed)

    def configure(self, *, group: int | None = None, **options: Unpack[AdadeltaOptions]) -> None:
        """Changes options in one group, or in all."""
        self._configure(group, options)

    def add_group(
        self, params: Iterable[Tensor] | None = None, **options: Unpack[AdadeltaOptions]
    ) -> None:
        """Appends parameters, with options of their own over the constructor's."""
        self._add_group(params, options)


class AdafactorOptions(TypedDict, total=False):
    lr: float
    beta2_decay: float
    eps: tuple[float | None, float] | list[float]
    d: float
    weight_decay: float
    maximize: bool


class Adafactor(Optimizer, rule=BUILT_IN["adafactor"]):
    def __init__(
        self,
        params: Params,
        lr: float = 0.01,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] | list[float] = (None, 0.001),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        maximize: bool = False,
        profile: str = "plain",
        precision: Contract | None = None,
        seed: int = 0,
    ) -> None:
        """A first `eps` of None is the format's machine epsilon. See spec/adafactor.md."""
        options = AdafactorOptions(
            lr=lr,
            beta2_decay=beta2_decay,
            eps=eps,
            d=d,
            weight_decay=weight_decay,
            maximize=maximize,
        )
        self._start(params, options, profile, precision, seed)

    def configure(self, *, group: int | None = None, **options: Unpack[AdafactorOptions]) -> None:
        """Changes options in one group, or in all."""
        self._configure(group, options)

    def add_group(
        self, params: Iterable[Tensor] | None = None, **options: Unpack[AdafactorOptions]
    ) -> None:
        """Appends parameters, with options of their own over the constructor's."""
        self._add_group(params, options)


class MuonOptions(TypedDict, total=False):
    lr: float
    weight_decay: float
    momentum: float
    nesterov: bool
    ns_coefficients: tuple[float, float, float] | list[float]
    eps: float
    ns_steps: int
    adjust_lr_fn: str | None


class Muon(Optimizer, rule=BUILT_IN["muon"]):
    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] | list[float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
        *,
        profile: str = "plain",
        precision: Contract | None = None,
        seed: int = 0,
    ) -> None:
        """`adjust_lr_fn` is "original" or "match_rms_adamw". See spec/muon.md."""
        options = MuonOptions(
            lr=lr,
            weight_decay=weight_decay,
            momentum=momentum,
            nesterov=nesterov,
            ns_coefficients=ns_coefficients,
            eps=eps,
            ns_steps=ns_steps,
            adjust_lr_fn=adjust_lr_fn,
        )
        self._start(params, options, profile, precision, seed)

    def configure(self, *, group: int | None = None, **options: Unpack[MuonOptions]) -> None:
        """Changes options in one group, or in all."""
        self._configure(group, options)

    def add_group(
        self, params: Iterable[Tensor] | None = None, **options: Unpack[MuonOptions]
    ) -> None:
        """Appends parameters, with options of their own over the constructor's."""
        self._add_group(params, options)
