"""Says which rule a PyTorch optimizer follows, and refuses what the audit cannot model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steplaw import fast
from steplaw.auditing.verdict import Setting
from steplaw.catalog import RULES
from steplaw.numbers.arrays import Array
from steplaw.numbers.formats import FLOAT64, FORMATS, Format
from steplaw.numbers.precision import UNDECLARED, Precision
from steplaw.oracle.errors import CheckError
from steplaw.oracle.report.describe import as_text
from steplaw.oracle.rule import CheckedRule
from steplaw.subjects.torch_state import decoded_state

# These have one name in `torch.optim` and in `steplaw.fast`. An AdamW is also an Adam.
MODELLED = (
    *("SGD", "AdamW", "Adam", "Adagrad", "RMSprop"),
    *("NAdam", "RAdam", "Adamax", "Adadelta", "Adafactor", "Muon"),
)
_UNMODELLED_FLAGS = ("capturable", "differentiable")
_NOT_OF_THE_RULE = {"foreach", "fused", "decoupled_weight_decay", *_UNMODELLED_FLAGS}


@dataclass(frozen=True, eq=False)
class Member:
    """A parameter of the optimizer."""

    index: int  # counted through all groups
    label: str
    tensor: Any
    group: Mapping[str, Any]
    setting: Setting


def precision_of(optimizer: Any, words: Mapping[str, Any] | None) -> Precision:
    groups = getattr(optimizer, "param_groups", ())  # without them, it is refused by its class
    tensors = (tensor for group in groups for tensor in group["params"])
    try:
        return Precision.of(words, set(filter(None, map(_format_of, tensors))))
    except ValueError as error:
        raise CheckError(str(error)) from error


def members_of(
    optimizer: Any, rule: CheckedRule | None, precision: Precision = UNDECLARED
) -> Iterator[Member]:
    """Every parameter that has cells, with its options as they are now."""
    import torch

    name = "" if rule else _modelled_class(optimizer)
    plain = torch.backends.cpu.get_cpu_capability() == "DEFAULT"
    index, places = -1, dict[object, int]()
    for group in optimizer.param_groups:
        if rule:
            setting = _setting(rule, None, "plain", group)
        else:
            setting = _stock_setting(
                name, optimizer.defaults, group, "plain" if plain else "torch-fma"
            )
        setting = replace(setting, precision=precision)
        names = group.get("param_names")
        for position, tensor in enumerate(group["params"]):
            index += 1
            if torch.nn.parameter.is_lazy(tensor) or not tensor.numel():
                continue
            label = f"parameter {index}" + (f" ({as_text(str(names[position]))})" if names else "")
            _check_parameter(tensor, label)
            if setting.rule.ranks and tensor.ndim not in setting.rule.ranks:
                raise CheckError(f"cannot audit {label}: {setting.rule.name} takes no such shape")
            first = places.setdefault((tensor.device, tensor.data_ptr() or id(tensor)), index)
            if first != index:
                raise CheckError(f"cannot audit {label}: it shares memory with parameter {first}")
            member = Member(index, label, tensor, group, setting)
            check_state(optimizer, member)
            _check_like(tensor, tensor.grad, f"the gradient of {label}", precision.grad)
            yield member


def state_of(optimizer: Any, member: Member) -> dict[str, Any]:
    """What has the parameter's shape."""
    rule, state = member.setting.rule, optimizer.state.get(member.tensor, {})  # [] would add one
    return {name: x for name, x in decoded_state(rule, state).items() if name in rule.cell_state}


def small_state_of(optimizer: Any, member: Member) -> dict[str, Array]:
    """Copies of what is smaller than the parameter, in float64."""
    import torch

    state = optimizer.state.get(member.tensor, {})
    found = (name for name in member.setting.rule.small_state if state.get(name) is not None)
    return {
        name: np.array(torch.as_tensor(state[name], dtype=torch.float64).tolist()) for name in found
    }


def check_state(optimizer: Any, member: Member) -> None:
    tensor, fmt = member.tensor, _format_of(member.tensor)
    assert fmt
    declared = member.setting.precision.state_format(fmt, tensor.numel())
    for name, state in state_of(optimizer, member).items():
        _check_like(tensor, state, f"{name} of {member.label}", declared)


def _check_like(parameter: Any, tensor: Any, what: str, declared: Format | None) -> None:
    if tensor is None:
        return
    if tensor.layout != parameter.layout:
        raise CheckError(f"cannot audit {what}: it is sparse")
    if _format_of(tensor) != (declared or _format_of(parameter)) or tensor.shape != parameter.shape:
        found, needed = (f"{each.dtype} {list(each.shape)}" for each in (tensor, parameter))
        claim = f"precision has {declared.name}" if declared else "precision has no other format"
        raise CheckError(
            f"cannot audit {what}: it is {found}, and the parameter is {needed}; {claim}"
        )


def _modelled_class(optimizer: Any) -> str:
    import torch

    for name in MODELLED:
        if isinstance(optimizer, getattr(torch.optim, name, ())):  # older versions lack some
            return name
    raise CheckError(
        f"cannot audit a {type(optimizer).__name__}: the audit models "
        f"torch.optim's {', '.join(MODELLED)}, and their subclasses; for another, give rule=..."
    )


def _stock_setting(
    name: str, defaults: Mapping[str, Any], group: Mapping[str, Any], profile: str
) -> Setting:
    for flag in _UNMODELLED_FLAGS:
        if group.get(flag):
            raise CheckError(f"cannot audit {name} with {flag}=True")
    if "decoupled_weight_decay" in group and name in ("Adam", "AdamW"):
        name = "AdamW" if group["decoupled_weight_decay"] else "Adam"
    fast_class = getattr(fast, name)
    rule = RULES[fast_class.rule]
    keywords = [spelling.keyword for spelling in rule.spelled_for(defaults)]
    # Schedulers and users add keys of their own to a group, but only an option has a default.
    if foreign := sorted(defaults.keys() - {*keywords, *_NOT_OF_THE_RULE}):
        raise CheckError(f"cannot audit the option {foreign[0]!r}: {rule.name} has no such option")
    return _setting(rule, fast_class, profile, {keyword: group[keyword] for keyword in keywords})


def _setting(rule: CheckedRule, fast_class: Any, profile: str, group: Mapping[str, Any]) -> Setting:
    if rule.totals_span_parameters or rule.takes_sparse or rule.setting_keywords:
        raise CheckError(f"cannot audit against {rule.name}, which does not treat each cell alone")
    keywords = [spelling.keyword for spelling in rule.spelled_for(group)]
    offered = {name for spelling in rule.spelled_for(group) for name in spelling.options}
    if lacking := [o.name for o in rule.options if o.name not in {*offered, *rule.assumed}]:
        raise CheckError(f"cannot audit against {rule.name}: the groups have no {lacking[0]}")
    formats = [FLOAT64]

    def plain(value: Any) -> Any:
        if isinstance(value, tuple | list):
            return tuple(map(plain, value))
        formats.append(_format_of(value) or FLOAT64)
        return value if isinstance(value, bool | str | None) else float(value)

    options = {keyword: plain(group[keyword]) for keyword in keywords}
    fast_class = None if rule.needs.couples_cells else fast_class  # its sums have another order
    return Setting(rule, fast_class, profile, options, min(formats, key=lambda f: f.precision))


def _check_parameter(tensor: Any, label: str) -> None:
    import torch

    if _format_of(tensor) is None:
        problem = f"it is {tensor.dtype}, and the formats are {', '.join(FORMATS)}"
    elif tensor.layout != torch.strided:
        problem = "it is sparse"
    elif tensor.is_meta or type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        problem = "its cells cannot be read, as with a meta or a distributed tensor"
    else:
        return
    raise CheckError(f"cannot audit {label}: {problem}")


def _format_of(value: Any) -> Format | None:
    return FORMATS.get(str(getattr(value, "dtype", "")).removeprefix("torch."))
