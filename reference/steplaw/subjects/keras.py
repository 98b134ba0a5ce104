"""Any `keras.optimizers.Optimizer`, on the backend that Keras has loaded."""

import sys
from dataclasses import replace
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


def adapter(rule: Rule, target: object) -> Adapter | None:
    keras = sys.modules.get("keras")
    if not (keras and isinstance(target, type) and issubclass(target, keras.Optimizer)):
        return None
    peers.require_one_gradient(rule, "a Keras optimizer")
    return Adapter(
        partial(_Optimizer, target),
        replace(keywords_of(target, skip=0), takes_any=False),  # the base refuses what is left
        Keywords(frozenset({"learning_rate"})),  # a compiled step has the others as constants
        saves=True,
        longest_run=peers.LONGEST_RUN,
    )


@peers.adapter_class
class _Optimizer(Copying):
    def __init__(self, optimizer_class: Any, params: list[Array], **keywords: Any) -> None:
        import keras

        peers.require_distinct(params, "Keras")
        peers.require_contiguous(params, "Keras")
        dtype = params[0].dtype.name
        # Otherwise the learning rate, or every operation, is narrowed to float32.
        if dtype == "float64" and keras.backend.result_type(keras.config.floatx()) != dtype:
            raise NotImplementedError("Keras needs floatx and x64_mode set for float64")
        self._params = params
        self._variables = [keras.Variable(np.array(param), dtype=dtype) for param in params]
        self._optimizer = call_subject(
            optimizer_class, **peers.zero_as_none(optimizer_class, keywords)
        )
        call_subject(self._optimizer.build, self._variables)

    def step(self, grads: list[Array | None]) -> None:
        from keras import ops

        if all(grad is None for grad in grads):
            raise NotImplementedError("Keras needs at least one gradient")
        peers.require_contiguous(grads, "Keras")
        tensors = [
            None if grad is None else ops.convert_to_tensor(np.array(grad), grad.dtype.name)
            for grad in grads
        ]
        call_subject(self._optimizer.apply, tensors, self._variables)
        for param, variable in zip(self._params, self._variables, strict=True):
            param[...] = ops.convert_to_numpy(variable.value)

    def reload(self) -> None:
        for param, variable in zip(self._params, self._variables, strict=True):
            variable.assign(np.array(param))

    def configure(self, learning_rate: float) -> None:
        call_subject(setattr, self._optimizer, "learning_rate", learning_rate)

    def save(self) -> dict[str, Array]:
        store: dict[str, Array] = {}
        call_subject(self._optimizer.save_own_variables, store)
        return store

    def load(self, saved: dict[str, Array]) -> None:
        call_subject(self._optimizer.load_own_variables, saved)
