"""The rules of well-known optimizers outside `torch.optim`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from steplaw.errors import CheckError
from steplaw.rules import BUILT_IN
from steplaw.rules.rule import Rule

if TYPE_CHECKING:
    from torch.optim import Optimizer as TorchOptimizer


class Known(NamedTuple):
    rule: str  # with its choices, as in "adamw count=group"
    off: str = ""  # options that would change the formula if they were on
    on: str = ""  # or if they were off


_OF_TIMM = "caution corrected_weight_decay clipping_threshold"
# By a pattern for the class's full name.
_CLASSES = {
    r"transformers\..*\.?Adafactor": Known("adafactor.transformers", "beta1 relative_step"),
    r"bitsandbytes\..*\.(Paged)?AdamW(8bit|32bit)?": Known("adamw"),
    r"torchao\..*\._?AdamW(8bit|4bit|Fp8)?": Known("adamw"),
    r"torchao\..*\.Adam(8bit|4bit|Fp8)": Known("adam"),
    r"optimi\..*\.AdamW": Known("adamw count=group", "decouple_lr"),
    r"lion_pytorch\..*\.Lion": Known("lion", "decoupled_wd"),
    r"timm.*\.AdamWLegacy": Known("adamw", _OF_TIMM),
    r"timm.*\.NAdamW": Known("nadam.timm", _OF_TIMM),
    r"timm.*\.Lion": Known("lion.timm", _OF_TIMM),
    r"timm.*\.SGDW": Known("sgd decay=decoupled", _OF_TIMM),
    r"timm.*\.RMSpropTF": Known("rmsprop.timm", f"{_OF_TIMM} decoupled_decay", "lr_in_momentum"),
    r"timm.*\.Adafactor": Known("adafactor.timm", f"{_OF_TIMM} beta1 relative_step"),
    r"timm.*\.Lamb": Known(
        "lamb.timm",
        f"{_OF_TIMM} max_grad_norm trust_clip always_adapt decoupled_decay",
        "bias_correction grad_averaging",
    ),
    r"^muon\.(SingleDevice)?Muon(WithAuxAdam)?": Known("muon eps=added"),
}


def full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def entry_of(cls: type) -> Known | None:
    return next(filter(None, (_entry_named(full_name(each)) for each in cls.__mro__)), None)


@cache
def _entry_named(name: str) -> Known | None:
    return next((x for pattern, x in _CLASSES.items() if re.search(f"{pattern}$", name)), None)


def known_rule(optimizer: TorchOptimizer, group: Mapping[str, object], on_gpu: bool) -> Rule | None:
    """Raises `CheckError` if an option of the group takes it outside that rule."""
    if (known := entry_of(type(optimizer))) is None:
        return None
    keys = {**vars(optimizer), **group}
    odd = [key for key in known.off.split() if keys.get(key)]
    odd += [key for key in known.on.split() if not keys.get(key, True)]
    if odd:
        name = full_name(type(optimizer))
        raise CheckError(f"cannot audit {name} with {odd[0]}={keys[odd[0]]}: no rule has that")
    words = known.rule
    if words == "adafactor.transformers" and not group["scale_parameter"]:
        words += " rate=as-given"
    if on_gpu and any(x.__module__.startswith("bitsandbytes.") for x in type(optimizer).__mro__):
        words += " decay=after-update"
    return rule_of(words)


@cache
def rule_of(words: str) -> Rule:
    name, *choices = words.split()
    return BUILT_IN[name].choose(**dict(each.split("=") for each in choices))
