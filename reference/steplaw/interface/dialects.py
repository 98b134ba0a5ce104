"""The SGDs of BendTorch, ExecuTorch and auto-diff, in the plain subject shape.

Their own shapes (a tape, named gradients, a list of operations) are built on these.
"""

from collections.abc import Sequence

import numpy as np

from steplaw.interface.optimizer import Optimizer, Options, Params, Slot
from steplaw.interface.tensors import Array, Tensor, as_array, as_parameter, write_back
from steplaw.numbers.profiles import EXECUTORCH_WHEEL, PLAIN


def is_below_zero(lr: float) -> bool:
    """BendTorch's test, on the float32: -0.0, NaN, +inf and -1e-50 (which is -0.0) all pass."""
    with np.errstate(all="ignore"):
        return bool(np.float32(lr) < 0)


def check_overwritable(grad: Tensor, param: Tensor, what: str) -> None:
    """Refuses a gradient that ExecuTorch's step could not write to, or only by harming `param`."""
    if grad is param or np.shares_memory(as_parameter(grad, what), param):
        raise ValueError(f"{what} shares memory with its parameter, and this step overwrites both")
    array = np.asarray(grad)
    if _overlaps_itself(array):
        raise ValueError(f"{what} has cells that share memory, and this step overwrites each")


def _overlaps_itself(array: Array) -> bool:
    if array.flags.forc:
        return False
    addresses = np.tensordot(array.strides, np.indices(array.shape), 1)
    return bool(np.unique(addresses).size < array.size)


class _RateOnly(Optimizer):
    """Both upstreams hold the rate as a float32. For other tensors it takes their format."""

    def __init__(self, params: Params, lr: float, *, profile: str = "plain") -> None:
        super().__init__(params, profile, lr=lr)


class TapeSGD(_RateOnly):
    rule = "sgd.tape"

    @classmethod
    def check_options(cls, options: Options) -> None:
        if is_below_zero(options["lr"]):
            raise ValueError(f"lr must not be below zero, got {options['lr']}")


class AutodiffSGD(_RateOnly):
    rule = "sgd.autodiff"


class ExecuTorchSGD(Optimizer):
    """No option is refused. Weight decay and Nesterov's term are added into the gradients."""

    rule = "sgd.executorch"
    profiles = (PLAIN, EXECUTORCH_WHEEL)
    cell_state = ("momentum_buffer",)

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
    ) -> None:
        options = {"momentum": momentum, "dampening": dampening, "weight_decay": weight_decay}
        super().__init__(params, profile, lr=lr, **options, nesterov=nesterov)

    @staticmethod
    def overwrites_gradient(options: Options) -> bool:
        return bool(options["weight_decay"] or (options["nesterov"] and options["momentum"]))

    def step(self, grads: Sequence[Tensor | None]) -> None:
        admitted = self._admit(grads)
        given = [(index, grad) for index, grad in enumerate(grads) if grad is not None]
        for (index, tensor), (slot, _, options) in zip(given, admitted, strict=True):
            if self.overwrites_gradient(options):
                check_overwritable(tensor, slot.tensor, f"gradient {index}")
        for (_, tensor), (slot, _, options) in zip(given, admitted, strict=True):
            self._step_overwriting(slot, tensor, options)

    def _step_overwriting(self, slot: Slot, tensor: Tensor, options: Options) -> None:
        # Read only now, since the same gradient may have served an earlier parameter.
        grad = as_array(tensor, "gradient")
        slot.steps += 1
        self._update(slot, grad, options)
        self._publish(slot)
        if isinstance(tensor, list) and self.overwrites_gradient(options):
            write_back(tensor, grad)
