"""Any function of the options that returns an Optax `GradientTransformation`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from steplaw.errors import CheckError
from steplaw.numbers.arrays import Array
from steplaw.rules.rule import Rule
from steplaw.subjects import peers
from steplaw.subjects.adapter import Adapter
from steplaw.subjects.devices.libraries import ArrayLibrary, float64_in_jax
from steplaw.subjects.devices.placement import Placement
from steplaw.subjects.keywords import Keywords, keywords_of
from steplaw.subjects.peers import call_subject

if TYPE_CHECKING:
    from optax import GradientTransformation


_TF32 = "JAX's default precision for matrix products, which is TF32 on many GPUs"


def adapter(rule: Rule, target: object, placement: Placement) -> Adapter | None:
    if _is_transformation(target):
        raise CheckError(
            "the options of an Optax transformation are fixed once it is built: "
            "name a function that takes them and returns it, such as optax:sgd"
        )
    if isinstance(target, type) or not callable(target):
        return None
    keywords = keywords_of(target, skip=0)
    if not keywords.named & peers.RATES or "params" in keywords.named:
        return None
    peers.require_one_gradient(rule, "an Optax transformation")
    library = placement.library("jax")
    return Adapter(
        partial(_Optimizer, target, library, {}),
        replace(keywords, named=keywords.named | {"jit"}),
        Keywords(takes_any=True),
        saves=True,
        longest_run=peers.LONGEST_RUN,
        remarks=(_TF32,) if rule.uses.products and placement.is_gpu else (),
        library=library,
    )


def _is_transformation(value: object) -> bool:
    return isinstance(value, tuple) and hasattr(value, "init") and hasattr(value, "update")


def _step(
    transformation: GradientTransformation, params: object, state: object, grads: object
) -> tuple[object, object]:
    import optax

    updates, state = transformation.update(grads, state, params)
    return optax.apply_updates(params, updates), state


@peers.adapter_class
class _Optimizer:
    """`compiled` outlives the instance, since XLA takes longer than any case."""

    def __init__(
        self,
        factory: Callable[..., object],
        library: ArrayLibrary,
        compiled: dict[str, Any],
        params: list[Array],
        jit: bool = False,
        **keywords: object,
    ) -> None:
        self._factory, self._compiled, self._params, self._jit = factory, compiled, params, jit
        peers.require_distinct(params, "Optax")
        self._library = library
        transformation = self._build(keywords)
        with self._precision():
            self._state = call_subject(transformation.init, self._on_device(params))

    def step(self, grads: list[Array | None]) -> None:
        import jax

        if any(grad is None for grad in grads):
            raise NotImplementedError("Optax needs a gradient for every parameter")
        with self._precision():
            inputs = self._on_device(self._params), self._state, self._on_device(grads)
            stepped, self._state = call_subject(self._step, *inputs)
            stepped = call_subject(jax.device_get, stepped)  # a device reports its errors late
        for param, values in zip(self._params, stepped, strict=True):
            param[...] = values

    def configure(self, **options: object) -> None:
        """As under `optax.inject_hyperparams`, a new transformation takes over the state."""
        if any(
            (options[name] == 0) != (self._keywords[name] == 0) for name in {*options} - peers.RATES
        ):
            raise NotImplementedError("Optax cannot add or remove a term in mid-run")
        self._build(self._keywords | options)

    def save(self) -> object:
        import jax

        return jax.device_get(self._state)

    def load(self, saved: object) -> None:
        with self._precision():
            self._state = self._on_device(saved)

    def _build(self, keywords: dict[str, object]) -> GradientTransformation:
        transformation = call_subject(self._factory, **peers.zero_as_none(self._factory, keywords))
        if not _is_transformation(transformation):
            kind = type(transformation).__name__
            raise NotImplementedError(f"it returns {kind}, not an Optax transformation")
        self._keywords = keywords
        self._step: Callable[..., tuple[object, object]] = partial(_step, transformation)
        if self._jit:
            import jax

            # By `repr`, because -0.0 == 0.0.
            self._step = self._compiled.setdefault(repr(keywords), jax.jit(self._step))
        return transformation

    def _precision(self) -> AbstractContextManager[None]:
        return float64_in_jax(self._params[0].dtype == np.float64)

    def _on_device(self, tree: object) -> object:
        import jax

        return jax.tree.map(lambda leaf: self._library.shared(np.asarray(leaf)), tree)
