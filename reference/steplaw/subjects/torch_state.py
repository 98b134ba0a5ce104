"""Reads a PyTorch optimizer's state under the spec's names, and decodes what is quantized."""

from collections.abc import Mapping
from typing import Any

from steplaw.rules.rule import Rule

# Another package may keep something else under the same names.
KNOWN_PACKAGES = ("torch.optim", "torchao.", "bitsandbytes.")
_BLOCK_OF_BITSANDBYTES = 256


def decoded_state(rule: Rule, state: Mapping[str, Any]) -> dict[str, Any]:
    found = {name: state[name] for name in rule.state if state.get(name) is not None}
    for number, name in enumerate(rule.state_of_kind("like_param"), 1):
        if f"state{number}" in state:
            found[name] = _of_bitsandbytes(state, number)
        elif hasattr(found.get(name), "codes"):  # torchao's tensor subclasses
            found[name] = found[name].dequantize()
    return found


def _of_bitsandbytes(state: Mapping[str, Any], number: int) -> Any:
    stored = state[f"state{number}"]
    if stored.is_floating_point():
        return stored
    scales = state[f"absmax{number}"].repeat_interleave(_BLOCK_OF_BITSANDBYTES)[: stored.numel()]
    return state[f"qmap{number}"][stored.long()] * scales.reshape(stored.shape)
