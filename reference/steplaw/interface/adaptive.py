"""Options and refusals of Adam, AdamW, AdaGrad and RMSprop: PyTorch's."""

import math
from typing import Any

import numpy as np

from steplaw.interface.optimizer import Optimizer, Options, Params, Slot
from steplaw.interface.tensors import usable_eps
from steplaw.numbers.formats import FLOAT32
from steplaw.numbers.profiles import PLAIN, TORCH_FMA


class Adaptive(Optimizer):
    profiles = (PLAIN, TORCH_FMA)
    shows_step = True

    @classmethod
    def check_options(cls, options: Options) -> None:
        for name, value in options.items():
            if name == "betas":
                if not all(0 <= beta < 1 for beta in value):
                    raise ValueError(f"both betas must lie in [0, 1), got {value}")
            elif not value >= 0:  # unlike SGD's test, this refuses NaN
                raise ValueError(f"{name} must be zero or more, got {value}")

    def _check_step(self, slot: Slot, options: Options) -> None:
        # PyTorch passes the step size as a float32, to the half formats too.
        if slot.array.dtype != np.float64 and FLOAT32.largest < options["lr"] < math.inf:
            raise ValueError(f"lr={options['lr']} is finite, but too large for float32")

    def _as_applied(self, slot: Slot, options: Options) -> Options:
        return {**options, "eps": usable_eps(options["eps"], slot.array.dtype)}


class Adam(Adaptive):
    rule = "adam"
    cell_state = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        profile: str = "plain",
    ) -> None:
        super().__init__(
            params,
            profile,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            amsgrad=amsgrad,
            maximize=maximize,
        )

    def _typed(self, name: str, value: Any) -> Any:
        if name != "betas":
            return super()._typed(name, value)
        if not isinstance(value, tuple | list) or len(value) != 2:
            raise ValueError(f"betas must be a pair of numbers, not {value!r}")
        return super()._typed("beta1", value[0]), super()._typed("beta2", value[1])


class AdamW(Adam):
    rule = "adamw"

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        profile: str = "plain",
    ) -> None:
        super().__init__(
            params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize, profile=profile
        )


class Adagrad(Adaptive):
    rule = "adagrad"
    cell_state = ("sum",)

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0.0,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
        profile: str = "plain",
    ) -> None:
        super().__init__(
            params,
            profile,
            lr=lr,
            lr_decay=lr_decay,
            weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value,
            eps=eps,
            maximize=maximize,
        )


class RMSprop(Adaptive):
    rule = "rmsprop"
    cell_state = ("square_avg", "grad_avg", "momentum_buffer")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
        *,
        maximize: bool = False,
        profile: str = "plain",
    ) -> None:
        super().__init__(
            params,
            profile,
            lr=lr,
            alpha=alpha,
            eps=eps,
            weight_decay=weight_decay,
            momentum=momentum,
            centered=centered,
            maximize=maximize,
        )
