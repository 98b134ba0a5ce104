"""Options and refusals of SGD and its dialects."""

import math
from typing import Any

from steplaw.interface.optimizer import Optimizer, Options, Params, Slot
from steplaw.interface.tensors import format_of
from steplaw.numbers.profiles import OPTAX_JIT, PLAIN, TORCH_FMA


class SGD(Optimizer):
    rule = "sgd"
    profiles = (PLAIN, TORCH_FMA, OPTAX_JIT)
    cell_state = ("momentum_buffer",)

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
    ) -> None:
        super().__init__(
            params,
            profile,
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
            maximize=maximize,
        )

    @classmethod
    def check_options(cls, options: Options) -> None:
        for name in ("lr", "momentum", "weight_decay"):
            if options[name] < 0:  # so -0.0, NaN and +inf are accepted
                raise ValueError(f"{name} must not be below zero, got {options[name]}")
        if options["nesterov"] and (options["momentum"] <= 0 or options["dampening"] != 0):
            raise ValueError("nesterov needs a momentum above zero, and no dampening")

    def _check_step(self, slot: Slot, options: Options) -> None:
        fmt = format_of(slot.array.dtype)
        if fmt.largest < options["lr"] < math.inf:
            raise ValueError(f"lr={options['lr']} is finite, but too large for {fmt.name}")


class KerasSGD(Optimizer):
    rule = "sgd.keras"
    cell_state = ("velocity",)

    def __init__(
        self,
        params: Params,
        learning_rate: float = 0.01,
        momentum: float = 0.0,
        nesterov: bool = False,
        weight_decay: float | None = None,
        *,
        profile: str = "plain",
    ) -> None:
        super().__init__(
            params,
            profile,
            learning_rate=learning_rate,
            momentum=momentum,
            nesterov=nesterov,
            weight_decay=weight_decay,
        )

    @classmethod
    def check_options(cls, options: Options) -> None:
        if options["momentum"] < 0 or options["momentum"] > 1:
            raise ValueError(f"momentum must lie in [0, 1], got {options['momentum']}")

    def _typed(self, name: str, value: Any) -> Any:
        return 0.0 if name == "weight_decay" and value is None else super()._typed(name, value)


class OnnxMomentum(Optimizer):
    rule = "sgd.onnx"
    cell_state = ("momentum_buffer",)
    shows_step = True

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
    ) -> None:
        super().__init__(
            params,
            profile,
            lr=lr,
            alpha=alpha,
            beta=beta,
            norm_coefficient=norm_coefficient,
            mode=mode,
        )

    def _typed(self, name: str, value: Any) -> Any:
        if name != "mode":
            return super()._typed(name, value)
        if value not in ("standard", "nesterov"):
            raise ValueError(f'mode must be "standard" or "nesterov", not {value!r}')
        return value
