"""Options and the extra kinds of step of the two STORMs. Neither upstream refuses an option."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from steplaw.interface.optimizer import Optimizer, Options, Params, Slot
from steplaw.interface.tensors import Array, Tensor, as_matching, checked_sparse
from steplaw.numbers.profiles import CAFFE2, PLAIN


class Caffe2Storm(Optimizer):
    rule = "storm.caffe2"
    profiles = (CAFFE2, PLAIN)
    cell_state = ("moment",)
    tensor_state = ("grad_sq_sum",)

    def __init__(
        self,
        params: Params,
        lr: float,
        momentum: float = 10.0,
        beta: float = 0.1,
        grad_sq_init: float = 0.01,
        *,
        profile: str = "caffe2",
    ) -> None:
        super().__init__(
            params, profile, lr=lr, momentum=momentum, beta=beta, grad_sq_init=grad_sq_init
        )

    def step_sparse(self, grads: Sequence[tuple[Any, Tensor] | None]) -> None:
        """Takes `(row indices, a gradient row for each)` or None for each parameter."""
        admitted = []
        for index, slot, pair, options in self._listed(grads):
            what = f"gradient {index}"
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise ValueError(f"{what} must be a pair of indices and rows")
            admitted.append((slot, *checked_sparse(slot.array, pair[0], pair[1], what), options))
        for slot, rows, grad, options in admitted:
            if rows.size:
                slot.steps += 1
                self._update_rows(slot, rows, grad, options)
                self._publish(slot)

    @abstractmethod
    def _update_rows(self, slot: Slot, rows: Array, grad: Array, options: Options) -> None: ...


class Storm(Optimizer):
    """All parameters form one vector, with one sum of squares: one format, and no groups."""

    rule = "storm"
    cell_state = ("estimate",)
    tensor_state = ("grad_sq_sum",)

    def __init__(
        self, params: Params, k: float, w: float, c: float, *, profile: str = "plain"
    ) -> None:
        super().__init__(params, profile, k=k, w=w, c=c)
        if len({slot.array.dtype for slot in self._slots()}) > 1:
            raise ValueError("storm shares one step size, so its parameters need one format")

    def add_group(self, params: Any = None, **options: Any) -> None:
        if self._groups:
            raise ValueError("storm shares one step size among all parameters, and has no groups")
        super().add_group(params, **options)

    def step(
        self,
        grads: Sequence[Tensor | None],
        previous_grads: Sequence[Tensor | None] | None = None,
    ) -> None:
        """Takes one sample's gradients at the present and at the previous parameters.

        A parameter's first step has no previous point, and ignores `previous_grads`.
        """
        if previous_grads is not None and len(previous_grads) != len(grads):
            raise ValueError(f"{len(previous_grads)} previous gradients for {len(grads)} gradients")
        admitted = []
        for index, slot, given, _ in self._listed(grads):
            like = slot.array.dtype, slot.array.shape
            grad = previous = as_matching(given, *like, f"gradient {index}")
            if previous_grads is not None and previous_grads[index] is not None:
                previous = as_matching(previous_grads[index], *like, f"previous gradient {index}")
            elif "estimate" in slot.state:
                raise ValueError(f"parameter {index} needs its gradient at the previous point")
            admitted.append((slot, grad, previous))
        if admitted:
            self._update_all(admitted, self._groups[0].options)
        for slot, _, _ in admitted:
            slot.steps += 1
            self._publish(slot)

    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        raise AssertionError("storm updates all parameters together")

    @abstractmethod
    def _update_all(self, admitted: list[tuple[Slot, Array, Array]], options: Options) -> None:
        """Also leaves the new `grad_sq_sum` in every slot, those without a gradient included."""
