"""ExecuTorch's SGD: groups of named parameters, and gradients matched to them by name."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from enum import IntEnum

import numpy as np

from steplaw.interface import signatures
from steplaw.interface.interrupts import signals_held
from steplaw.interface.steps import check_overwritable
from steplaw.numbers.arrays import Array
from steplaw.optim import ExecuTorchSGD
from steplaw.upstreams.common import Backend, Shape, broadcast_shape, float32_tensor, optimizers

__all__ = ["SGD", "Options", "Status"]


class Status(IntEnum):
    OK = 0
    INVALID_STATE = 2
    INVALID_ARGUMENT = 18


@dataclass(frozen=True)
class Options:
    lr: float
    momentum: float = 0.0
    dampening: float = 0.0
    weight_decay: float = 0.0
    nesterov: bool = False


@dataclass
class _Parameter:
    """A tensor with its state, however many names and groups list it."""

    tensor: Array
    optimizer: signatures.ExecuTorchSGD
    buffer_shape: Shape | None = None  # upstream's buffer is a clone of the first gradient

    def fits(self, grad: Shape, options: Options) -> bool:
        """Each kernel writes into its first operand, which cannot grow."""
        kernels = [(self.tensor.shape, grad)]
        if options.weight_decay:
            kernels.append((grad, self.tensor.shape))
        if options.momentum and self.buffer_shape is not None:
            kernels.append((self.buffer_shape, grad))
            if options.nesterov:
                kernels.append((grad, self.buffer_shape))
        return all(broadcast_shape(out, other) == out for out, other in kernels)

    def step(self, grad: Array, options: Options) -> None:
        spread = np.broadcast_to(grad, self.tensor.shape).copy()
        self.optimizer.configure(**asdict(options))
        self.optimizer.step([spread])
        if options.momentum and self.buffer_shape is None:
            self.buffer_shape = grad.shape
        if ExecuTorchSGD.overwrites_gradient(asdict(options)) and spread.size:
            # All copies of a broadcast cell are still equal, so the first stands for them.
            padded = (1,) * (spread.ndim - grad.ndim) + grad.shape
            grad[...] = spread[tuple(map(slice, padded))].reshape(grad.shape)


class SGD:
    """`named_params` is the first group, under the default options. No option is refused."""

    def __init__(
        self,
        named_params: Iterable[tuple[str, Array]],
        defaults: Options,
        *,
        profile: str = "plain",
        backend: Backend = "optim",
    ) -> None:
        self._optimizer_type: type[signatures.ExecuTorchSGD] = optimizers(backend).ExecuTorchSGD
        self._profile = profile
        self._defaults = defaults
        self._listed: list[tuple[str, _Parameter, Options]] = []
        self.add_group(named_params)

    def add_group(
        self, named_params: Iterable[tuple[str, Array]], options: Options | None = None
    ) -> None:
        """A group's own options replace all the defaults; the two are not merged."""
        options = options or self._defaults
        self._optimizer([], options)  # refuses what is not a number, even in an empty group
        known = {id(parameter.tensor): parameter for _, parameter, _ in self._listed}
        group = []
        for name, tensor in named_params:
            float32_tensor(tensor, f"parameter {name!r}", written=True)
            parameter = _Parameter(tensor, self._optimizer([tensor], options))
            group.append((name, known.setdefault(id(tensor), parameter), options))
        self._listed += group

    @signals_held()
    def step(self, names: Sequence[str], grads: Sequence[Array]) -> Status:
        """A shape error stops the walk: parameters before it have been updated, as upstream."""
        if len(names) != len(grads):
            return Status.INVALID_STATE
        first_of = dict(reversed(list(zip(names, grads, strict=True))))
        matched = [listed for listed in self._listed if listed[0] in first_of]
        for name, parameter, options in matched:
            float32_tensor(parameter.tensor, f"parameter {name!r}", written=True)
            grad = float32_tensor(first_of[name], f"gradient {name!r}")
            if ExecuTorchSGD.overwrites_gradient(asdict(options)):
                check_overwritable(grad, parameter.tensor, f"gradient {name!r}")
        for name, parameter, options in matched:
            if not parameter.fits(first_of[name].shape, options):
                return Status.INVALID_ARGUMENT
            parameter.step(first_of[name], options)
        return Status.OK

    def _optimizer(self, params: list[Array], options: Options) -> signatures.ExecuTorchSGD:
        return self._optimizer_type(params, **asdict(options), profile=self._profile)
