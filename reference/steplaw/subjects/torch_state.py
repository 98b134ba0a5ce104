"""Reads a PyTorch optimizer's state under the spec's names, and decodes what is quantized."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from steplaw.numbers.codes import CODES, Code
from steplaw.rules.rule import Rule

if TYPE_CHECKING:
    from torch import Tensor as TorchTensor
    from torch.optim import Optimizer as TorchOptimizer

# Another package may keep something else under the same names.
KNOWN_PACKAGES = ("torch.optim", "torchao.", "bitsandbytes.")
_BLOCK_OF_BITSANDBYTES = 256


def decoded_state(rule: Rule, state: Mapping[str, TorchTensor]) -> dict[str, TorchTensor]:
    found = {name: state[name] for name in rule.state if state.get(name) is not None}
    for number, name in enumerate(rule.state_of_kind("like_param"), 1):
        if f"state{number}" in state:
            found[name] = _of_bitsandbytes(state, number)
        elif hasattr(found.get(name), "codes"):  # torchao's tensor subclasses
            found[name] = found[name].dequantize()
    return found


def _of_bitsandbytes(state: Mapping[str, TorchTensor], number: int) -> TorchTensor:
    stored = state[f"state{number}"]
    if stored.is_floating_point():
        return stored
    scales = state[f"absmax{number}"].repeat_interleave(_BLOCK_OF_BITSANDBYTES)[: stored.numel()]
    return state[f"qmap{number}"][stored.long()] * scales.reshape(stored.shape)


def is_quantized(state: Mapping[str, TorchTensor]) -> bool:
    return "absmax1" in state or any(hasattr(each, "codes") for each in state.values())


def code_of(optimizer: TorchOptimizer) -> Code | None:
    """That in which an optimizer of torchao or bitsandbytes keeps the state of large tensors."""
    for cls in type(optimizer).__mro__:
        if cls.__module__.startswith("bitsandbytes."):
            return CODES["bitsandbytes-8bit"] if optimizer.args.optim_bits == 8 else None
        if cls.__module__.startswith("torchao."):
            for name, code in CODES.items():
                if name.startswith("torchao-") and cls.__name__.lower().endswith(name[8:]):
                    return code if code.block == optimizer.block_size else None
    return None
