"""Any `tinygrad.nn.optim.Optimizer`, or a function that builds one, as its SGD and Adam are."""

import inspect
import sys
from functools import partial
from typing import Any

import numpy as np

from steplaw.numbers.arrays import Array
from steplaw.rules.rule import Rule
from steplaw.running.drive import Copying
from steplaw.subjects import peers
from steplaw.subjects.adapter import Adapter
from steplaw.subjects.keywords import Keywords, keywords_of
from steplaw.subjects.peers import call_subject

LONGEST_RUN = 200  # steps, since it schedules each one anew


def adapter(rule: Rule, target: Any) -> Adapter | None:
    optim: Any = sys.modules.get("tinygrad.nn.optim")
    if not optim:
        return None
    is_class = isinstance(target, type) and issubclass(target, optim.Optimizer)
    is_factory = inspect.isfunction(target) and "params" in inspect.signature(target).parameters
    if not (is_class or is_factory):
        return None
    peers.require_one_gradient(rule, "a tinygrad optimizer")
    return Adapter(
        partial(_Optimizer, target),
        keywords_of(target, skip=1),
        Keywords(frozenset({"lr"})),
        longest_run=LONGEST_RUN,
    )


def _tensor(array: Array) -> Any:
    """Through float32, which holds both half formats, since NumPy has no bfloat16 of its own."""
    from tinygrad import Tensor

    return Tensor(np.array(array, np.float32)).cast(array.dtype.name).contiguous().realize()


@peers.adapter_class
class _Optimizer(Copying):
    def __init__(self, build: Any, params: list[Array], **keywords: Any) -> None:
        if params[0].dtype == np.float64:
            raise NotImplementedError("tinygrad keeps the learning rate and the state in float32")
        peers.require_distinct(params, "tinygrad")
        peers.require_contiguous(params, "tinygrad")
        self._params, self._tensors = params, list(map(_tensor, params))
        self._optimizer = call_subject(build, self._tensors, **keywords)

    def step(self, grads: list[Array | None]) -> None:
        from tinygrad import Context

        peers.require_contiguous(grads, "tinygrad")
        for tensor, grad in zip(self._tensors, grads, strict=True):
            if grad is None:
                raise NotImplementedError("tinygrad needs a gradient for every parameter")
            tensor.grad = _tensor(grad)
        with Context(TRAINING=1):
            call_subject(self._optimizer.step)
        for param, tensor in zip(self._params, self._tensors, strict=True):
            param[...] = tensor.float().numpy()

    def reload(self) -> None:
        for param, tensor in zip(self._params, self._tensors, strict=True):
            tensor.assign(_tensor(param)).realize()

    def configure(self, lr: float) -> None:
        rate = self._optimizer.lr
        rate.assign(rate.full_like(lr)).realize()
