"""Any `mlx.optimizers.Optimizer`."""

import sys
from functools import partial
from typing import Any

import numpy as np

from steplaw.numbers.arrays import Array
from steplaw.rules.rule import Rule
from steplaw.subjects import peers
from steplaw.subjects.adapter import Adapter
from steplaw.subjects.keywords import Keywords, keywords_of
from steplaw.subjects.peers import call_subject


def adapter(rule: Rule, target: object) -> Adapter | None:
    optimizers: Any = sys.modules.get("mlx.optimizers")
    if not (optimizers and isinstance(target, type) and issubclass(target, optimizers.Optimizer)):
        return None
    peers.require_one_gradient(rule, "an MLX optimizer")
    return Adapter(
        partial(_Optimizer, target),
        keywords_of(target, skip=0),
        Keywords(frozenset({"learning_rate"})),
        saves=True,
        longest_run=peers.LONGEST_RUN,
    )


def _tree(arrays: Any) -> dict[str, Any]:
    """Through float32, which holds both half formats, since MLX takes no bfloat16 from NumPy."""
    import mlx.core as mx

    return {
        f"p{index}": mx.array(np.array(each, np.float32)).astype(getattr(mx, each.dtype.name))
        for index, each in enumerate(arrays)
        if each is not None
    }


@peers.adapter_class
class _Optimizer:
    def __init__(self, optimizer_class: Any, params: list[Array], **keywords: Any) -> None:
        if params[0].dtype == np.float64:
            raise NotImplementedError("MLX keeps the learning rate in float32")
        peers.require_distinct(params, "MLX")
        peers.require_contiguous(params, "MLX")
        self._params, self._optimizer = params, call_subject(optimizer_class, **keywords)
        call_subject(self._optimizer.init, _tree(params))

    def step(self, grads: list[Array | None]) -> None:
        import mlx.core as mx

        peers.require_contiguous(grads, "MLX")
        stepped = call_subject(self._optimizer.apply_gradients, _tree(grads), _tree(self._params))
        call_subject(mx.eval, stepped, self._optimizer.state)
        for name, values in stepped.items():
            self._params[int(name[1:])][...] = np.array(values.astype(mx.float32))

    def configure(self, learning_rate: float) -> None:
        self._optimizer.learning_rate = learning_rate

    def save(self) -> object:
        from mlx.utils import tree_map

        return tree_map(lambda array: array, self._optimizer.state)

    def load(self, saved: object) -> None:
        self._optimizer.state = saved
