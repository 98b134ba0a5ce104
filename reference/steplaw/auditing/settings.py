"""Says which rule a PyTorch optimizer follows, and reads the options of one of its groups."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

from steplaw import fast
from steplaw.auditing.clearing import fast_class_of
from steplaw.auditing.tensors import format_of_tensor
from steplaw.auditing.transition import Setting
from steplaw.errors import CheckError
from steplaw.numbers.formats import FLOAT32, FLOAT64
from steplaw.numbers.precision import Precision
from steplaw.rules import BUILT_IN
from steplaw.rules.options import spell
from steplaw.rules.rule import Rule

if TYPE_CHECKING:
    from torch.optim import Optimizer as TorchOptimizer

# These have one name in `torch.optim` and in `steplaw.fast`. An AdamW is also an Adam.
MODELLED = (
    *("SGD", "AdamW", "Adam", "Adagrad", "RMSprop"),
    *("NAdam", "RAdam", "Adamax", "Adadelta", "Adafactor", "Muon"),
)
USUAL_OPTIONS = {"wd": "weight_decay", "step_size": "lr", "e": "eps"}  # beside a rule's aliases
_OF_THE_PATH = {"foreach", "fused", "capturable", "differentiable"}


def stock_rule(optimizer: TorchOptimizer, group: Mapping[str, object]) -> Rule:
    """That of its class in `torch.optim`."""
    name = modelled_class(optimizer)
    assert name
    if "decoupled_weight_decay" in group and name in ("Adam", "AdamW"):
        name = "AdamW" if group["decoupled_weight_decay"] else "Adam"
    rule = BUILT_IN[getattr(fast, name).rule]
    if foreign := [k for k in foreign_options(optimizer, rule) if k != "decoupled_weight_decay"]:
        raise CheckError(
            f"cannot audit the option {foreign[0]!r}: {rule.name} has no such option; "
            "to ignore it, give rule=..."
        )
    return rule


def modelled_class(optimizer: TorchOptimizer) -> str | None:
    import torch

    # Older versions lack some.
    return next((x for x in MODELLED if isinstance(optimizer, getattr(torch.optim, x, ()))), None)


def foreign_options(optimizer: TorchOptimizer, rule: Rule) -> list[str]:
    """Schedulers and users add keys of their own to a group, but only an option has a default."""
    known = {spelling.keyword for spelling in rule.spelled_for(optimizer.defaults)}
    return sorted(optimizer.defaults.keys() - known - _OF_THE_PATH, key=str)


def setting_of(
    rule: Rule, keywords: list[Mapping[str, object]], precision: Precision, is_captured: bool
) -> tuple[Setting, list[str]]:
    """Later keywords go before earlier ones. Also gives the options that were not found."""
    import torch

    formats = [FLOAT32 if is_captured else FLOAT64]  # a captured step counts in float32

    def plain(value: Any) -> Any:
        if isinstance(value, tuple | list) or (getattr(value, "ndim", 0) > 0 and len(value) > 1):
            return tuple(map(plain, value))
        formats.append(format_of_tensor(value) or FLOAT64)  # PyTorch computes in a tensor's own
        return value if isinstance(value, bool | str | None) else float(value)

    values: dict[str, float | bool] = {}
    try:
        for layer in keywords:
            values |= rule.values_of({key: plain(x) for key, x in _options_in(rule, layer)})
    except (TypeError, ValueError) as error:
        raise CheckError(f"cannot audit against {rule.name}: {error}") from error
    missing = [option.name for option in rule.options if option.name not in values]
    if lacking := [name for name in missing if name not in rule.assumed]:
        raise CheckError(
            f"cannot audit against {rule.name}: the groups have no {lacking[0]}; "
            f"give its key or its value, as in options={{{lacking[0]!r}: ...}}"
        )
    options = spell(rule.upstream_spellings, {**rule.assumed, **values})
    profile = "plain" if torch.backends.cpu.get_cpu_capability() == "DEFAULT" else "torch-fma"
    coarsest = min(formats, key=lambda fmt: fmt.precision)
    return Setting(rule, fast_class_of(rule), profile, options, coarsest, precision), missing


def keywords_of(
    optimizer: TorchOptimizer, group: Mapping[str, object], given: Mapping[str, object]
) -> list[Mapping[str, object]]:
    """For an optimizer that need not keep its options as PyTorch does."""
    attributes = {k: x for k, x in vars(optimizer).items() if isinstance(x, Real | tuple)}
    usual = {USUAL_OPTIONS[key]: group[key] for key in USUAL_OPTIONS.keys() & group.keys()}
    mapped = {}
    for keyword, source in given.items():
        if not isinstance(source, str):
            mapped[keyword] = source
        elif source in group or hasattr(optimizer, source):
            mapped[keyword] = group[source] if source in group else getattr(optimizer, source)
        else:
            raise CheckError(f"options has {source!r}, but neither the groups nor the optimizer do")
    taken = {source for source in given.values() if isinstance(source, str)}
    return [attributes, usual, {k: x for k, x in group.items() if k not in taken}, mapped]


def _options_in(rule: Rule, layer: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    """None turns an option off, unless it stands for a value of its own."""
    for spelling in rule.spelled_for(layer):
        value, option = layer[spelling.keyword], rule.option(spelling.options[0])
        is_own_name = spelling.keyword in (option.name, *option.aliases)
        is_off = value is None and is_own_name and option.off is not None and not option.automatic
        yield spelling.keyword, option.off if is_off else value
