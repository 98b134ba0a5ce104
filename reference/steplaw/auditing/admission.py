"""Says which rule a PyTorch optimizer follows, and refuses what the audit cannot model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from steplaw import fast
from steplaw.auditing.verdict import Setting
from steplaw.catalog import RULES
from steplaw.numbers.formats import FLOAT64, FORMATS, Format
from steplaw.oracle.errors import CheckError
from steplaw.oracle.report.describe import as_text
from steplaw.oracle.rule import CheckedRule

# These have one name in `torch.optim` and in `steplaw.fast`. An AdamW is also an Adam.
MODELLED = ("SGD", "AdamW", "Adam", "Adagrad", "RMSprop")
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


def members_of(optimizer: Any, rule: CheckedRule | None = None) -> Iterator[Member]:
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
        names = group.get("param_names")
        for position, tensor in enumerate(group["params"]):
            index += 1
            if torch.nn.parameter.is_lazy(tensor) or not tensor.numel():
                continue
            label = f"parameter {index}" + (f" ({as_text(str(names[position]))})" if names else "")
            _check_parameter(tensor, label)
            first = places.setdefault((tensor.device, tensor.data_ptr() or id(tensor)), index)
            if first != index:
                raise CheckError(f"cannot audit {label}: it shares memory with parameter {first}")
            state = optimizer.state.get(tensor, {})
            for what in setting.rule.cell_state:
                check_like(tensor, state.get(what), f"{what} of {label}")
            check_like(tensor, tensor.grad, f"the gradient of {label}")
            yield Member(index, label, tensor, group, setting)


def check_like(parameter: Any, tensor: Any, what: str) -> None:
    if tensor is None:
        return
    if tensor.layout != parameter.layout:
        raise CheckError(f"cannot audit {what}: it is sparse")
    if tensor.dtype != parameter.dtype or tensor.shape != parameter.shape:
        found, needed = (f"{each.dtype} {list(each.shape)}" for each in (tensor, parameter))
        raise CheckError(f"cannot audit {what}: it is {found}, and the parameter is {needed}")


def _modelled_class(optimizer: Any) -> str:
    import torch

    for name in MODELLED:
        if isinstance(optimizer, getattr(torch.optim, name)):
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
    if rule.needs.couples_cells or rule.setting_keywords:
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
        return value if isinstance(value, bool) else float(value)

    options = {keyword: plain(group[keyword]) for keyword in keywords}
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
