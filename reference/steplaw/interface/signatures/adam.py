"""Adam, and the rules that take its `betas`."""

from collections.abc import Iterable
from typing import TypeAlias, TypedDict, Unpack

from steplaw.interface.optimizer import Optimizer, Params
from steplaw.numbers.arrays import Tensor
from steplaw.numbers.precision import Contract
from steplaw.rules import BUILT_IN

Betas: TypeAlias = tuple[float, float] | list[float]


class AdamOptions(TypedDict, total=False):
    lr: float
    betas: Betas
    eps: float
    weight_decay: float
    amsgrad: bool
    maximize: bool


class Adam(Optimizer, rule=BUILT_IN["adam"]):
    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        profile: str = "plain",
        precision: Contract | None = None,
        seed: int = 0,
    ) -> None:
        """Weight decay is added to the gradient. See spec/adam.md."""
        options = AdamOptions(
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            amsgrad=amsgrad,
            maximize=maximize,
        )
        self._start(params, options, profile, precision, seed)

    def configure(self, *, group: int | None = None, **options: Unpack[AdamOptions]) -> None:
        """Changes options in one group, or in all."""
        self._configure(group, options)

    def add_group(
        self, params: Iterable[Tensor] | None = None, **options: Unpack[AdamOptions]
    ) -> None:
        """Appends parameters, with options of their own over the constructor's."""
        self._add_group(params, options)


class AdamW(Optimizer, rule=BUILT_IN["adamw"]):
    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        profile: str = "plain",
        precision: Contract | None = None,
        seed: int = 0,
    ) -> None:
        """Weight decay shrinks the parameter directly. See spec/adamw.md."""
        options = AdamOptions(
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            amsgrad=amsgrad,
            maximize=maximize,
        )
        self._start(params, options, profile, precision, seed)

    def configure(self, *, group: int | None = None, **options: Unpack[AdamOptions]) -> None:
        """Changes options in one group, or in all."""
        self._configure(group, options)

    def add_group(
        self, params: Iterable[Tensor] | None = None, **options: Unpack[AdamOptions]
    ) -> None:
        """Appends parameters, with options of their own over the constructor's."""
        self._add_group(params, options)


class NAdamOptions(TypedDict, total=False):
    lr: float
    betas: Betas
    eps: float
    weight_decay: float
    momentum_decay: float
    decoupled_weight_decay: bool
    maximize: bool


class NAdam(Optimizer, rule=BUILT_IN["nadam"]):
    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum_decay: float = 0.004,
        decoupled_weight_decay: bool = False,
        *,
        maximize: bool = False,
        profile: str = "plain",
        precision: Contract | None = None,
        seed: int = 0,
    ) -> None:
        """`momentum_decay` sets how quickly the momentum rises. See spec/nadam.md."""
        options = NAdamOptions(
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            momentum_decay=momentum_decay,
            decoupled_weight_decay=decoupled_weight_decay,
            maximize=maximize,
        )
        self._start(params, options, profile, precision, seed)

    def configure(self, *, group: int | None = None, **options: Unpack[NAdamOptions]) -> None:
        """Changes options in one group, or in all."""
        self._configure(group, options)

    def add_group(
        self, params: Iterable[Tensor] | None = None, **options: Unpack[NAdamOptions]
    ) -> None:
        """Appends parameters, with options of their own over the constructor's."""
        self._add_group(params, options)


class RAdamOptions(TypedDict, total=False):
    lr: float
    betas: Betas
    eps: float
    weight_decay: float
    decoupled_weight_decay: bool
    maximize: bool


class RAdam(Optimizer, rule=BUILT_IN["radam"]):
    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        decoupled_weight_decay: bool = False,
        *,
        maximize: bool = False,
        profile: str = "plain",
        precision: Contract | None = None,
        seed: int = 0,
    ) -> None:
        """The first steps are those of momentum SGD. See spec/radam.md."""
        options = RAdamOptions(
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            decoupled_weight_decay=decoupled_weight_decay,
            maximize=maximize,
        )
        self._start(params, options, profile, precision, seed)

    def configure(self, *, group: int | None = None, **options: Unpack[RAdamOptions]) -> None:
        """Changes options in one group, or in all."""
        self._configure(group, options)

    def add_group(
        self, params: Iterable[Tensor] | None = None, **options: Unpack[RAdamOptions]
    ) -> None:
        """Appends parameters, with options of their own over the constructor's."""
        self._add_group(params, options)


class AdamaxOptions(TypedDict, total=False):
    lr: float
    betas: Betas
    eps: float
    weight_decay: float
    maximize: bool


class Adamax(Optimizer, rule=BUILT_IN["adamax"]):
    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        *,
        maximize: bool = False,
        profile: str = "plain",
        precision: Contract | None = None,
        seed: int = 0,
    ) -> None:
        """`eps` stands inside the maximum. See spec/adamax.md."""
        options = AdamaxOptions(
            lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, maximize=maximize
        )
        self._start(params, options, profile, precision, seed)

    def configure(self, *, group: int | None = None, **options: Unpack[AdamaxOptions]) -> None:
        """Changes options in one group, or in all."""
        self._configure(group, options)

    def add_group(
        self, params: Iterable[Tensor] | None = None, **options: Unpack[AdamaxOptions]
    ) -> None:
        """Appends parameters, with options of their own over the constructor's."""
        self._add_group(params, options)


class LambOptions(TypedDict, total=False):
    lr: float
    betas: Betas
    eps: float
    weight_decay: float


class Lamb(Optimizer, rule=BUILT_IN["lamb"]):
    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: float = 0.0,
        *,
        profile: str = "plain",
        precision: Contract | None = None,
        seed: int = 0,
    ) -> None:
        """Each tensor moves by `lr` times its own norm. See spec/lamb.md."""
        options = LambOptions(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)
        self._start(params, options, profile, precision, seed)

    def configure(self, *, group: int | None = None, **options: Unpack[LambOptions]) -> None:
        """Changes options in one group, or in all."""
        self._configure(group, options)

    def add_group(
        self, params: Iterable[Tensor] | None = None, **options: Unpack[LambOptions]
    ) -> None:
        """Appends parameters, with options of their own over the constructor's."""
        self._add_group(params, options)


class LionOptions(TypedDict, total=False):
    lr: float
    betas: Betas
    weight_decay: float


class Lion(Optimizer, rule=BUILT_IN["lion"]):
    def __init__(
        self,
        params: Params,
        lr: float = 1e-4,
        betas: Betas = (0.9, 0.99),
        weight_decay: float = 0.0,
        *,
        profile: str = "plain",
        precision: Contract | None = None,
        seed: int = 0,
    ) -> None:
        """Weight decay shrinks the parameter directly. See spec/lion.md."""
        options = LionOptions(lr=lr, betas=betas, weight_decay=weight_decay)
        self._start(params, options, profile, precision, seed)

    def configure(self, *, group: int | None = None, **options: Unpack[LionOptions]) -> None:
        """Changes options in one group, or in all."""
        self._configure(group, options)

    def add_group(
        self, params: Iterable[Tensor] | None = None, **options: Unpack[LionOptions]
    ) -> None:
        """Appends parameters, with options of their own over the constructor's."""
        self._add_group(params, options)
