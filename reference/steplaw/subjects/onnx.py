"""The training operators of ONNX, as classes that its reference evaluator runs."""

import sys
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from steplaw.errors import CheckError
from steplaw.numbers.arrays import Array
from steplaw.rules.rule import Rule
from steplaw.subjects import peers
from steplaw.subjects.adapter import Adapter
from steplaw.subjects.keywords import Keywords
from steplaw.subjects.peers import call_subject

_DOMAIN = "ai.onnx.preview.training"


@dataclass(frozen=True)
class _Operator:
    state: str  # a letter for each input that follows the gradient
    first_count: int  # T on a parameter's first step
    attributes: dict[str, tuple[str, float | str]]  # by keyword: the attribute, and its default


_DECAY = {"weight_decay": ("norm_coefficient", 0.0)}
_OPERATORS = {
    "Momentum": _Operator(
        "V",
        0,
        {
            "alpha": ("alpha", 0.0),
            "beta": ("beta", 1.0),
            "norm_coefficient": ("norm_coefficient", 0.0),
            "mode": ("mode", "standard"),
        },
    ),
    "Adagrad": _Operator(
        "H", 0, {"lr_decay": ("decay_factor", 0.0), "eps": ("epsilon", 1e-6), **_DECAY}
    ),
    "Adam": _Operator(
        "VH",
        1,  # T = 0 means no bias correction
        {"beta1": ("alpha", 0.9), "beta2": ("beta", 0.999), "eps": ("epsilon", 1e-6), **_DECAY},
    ),
}


def adapter(rule: Rule, target: object) -> Adapter | None:
    reference: Any = sys.modules.get("onnx.reference")
    if not (reference and isinstance(target, type)):
        return None
    if not issubclass(target, reference.op_run.OpRun | reference.ReferenceEvaluator):
        return None
    if target.__name__ not in _OPERATORS:
        raise CheckError(
            f"name one of ONNX's training operators ({', '.join(_OPERATORS)}), "
            "such as onnx.reference.ops.aionnx_preview_training.op_momentum:Momentum"
        )
    peers.require_one_gradient(rule, "an ONNX operator")
    keywords = Keywords(frozenset({"lr", *_OPERATORS[target.__name__].attributes}))
    return Adapter(partial(_Optimizer, target), keywords, keywords, longest_run=peers.LONGEST_RUN)


@peers.adapter_class
class _Optimizer:
    """An operator keeps nothing: the state and the counts are its caller's."""

    def __init__(self, implementation: type, params: list[Array], **options: object) -> None:
        if params[0].dtype not in (np.float32, np.float64):
            raise NotImplementedError("ONNX's training operators take float32 and float64 only")
        peers.require_distinct(params, "ONNX")
        self._implementation, self._params, self._options = implementation, params, options
        self._operator = operator = _OPERATORS[implementation.__name__]
        self._counts = [operator.first_count] * len(params)
        self._state = {
            f"{s}{i}": np.zeros_like(p) for s in operator.state for i, p in enumerate(params)
        }

    def step(self, grads: list[Array | None]) -> None:
        """One node takes all the parameters that have the same count."""
        nodes: dict[int, list[int]] = {}
        for index, grad in enumerate(grads):
            if grad is not None:
                nodes.setdefault(self._counts[index], []).append(index)
        for count, indices in nodes.items():
            inputs = {
                "R": np.array(self._options["lr"], self._params[0].dtype),
                "T": np.array(count, np.int64),
                **{f"X{i}": self._params[i] for i in indices},
                **{f"G{i}": grads[i] for i in indices},
            }
            state = [f"{letter}{i}" for letter in self._operator.state for i in indices]
            inputs |= {name: self._state[name] for name in state}
            outputs = self._run(inputs, len(indices) + len(state))
            self._state.update(zip(state, outputs[len(indices) :], strict=True))
            for index, values in zip(indices, outputs, strict=False):
                self._params[index][...] = values
                self._counts[index] += 1

    def configure(self, **options: object) -> None:
        self._options |= options

    def _run(self, inputs: dict[str, Any], count: int) -> Any:
        import onnx

        name, outputs = self._implementation.__name__, [f"new{i}" for i in range(count)]
        node = onnx.helper.make_node(name, inputs, outputs, domain=_DOMAIN, **self._attributes())
        evaluator = onnx.reference.ReferenceEvaluator(
            node, opsets={_DOMAIN: 1}, new_ops=[self._implementation]
        )
        return call_subject(evaluator.run, None, inputs)

    def _attributes(self) -> dict[str, object]:
        listed = self._operator.attributes.items()
        values = {name: self._options.get(keyword, default) for keyword, (name, default) in listed}
        numbers = np.array([each for each in values.values() if isinstance(each, float)])
        if self._params[0].dtype == np.float64 and (numbers.astype(np.float32) != numbers).any():
            raise NotImplementedError("ONNX stores its attributes in float32")
        return values
