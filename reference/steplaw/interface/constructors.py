"""An optimizer's constructor, made from its rule's options."""

from collections.abc import Callable, Mapping
from inspect import Parameter, Signature
from typing import Any

from steplaw.rules.rule import Rule


def constructor_of(
    rule: Rule, start: Callable[..., None], more: Mapping[str, Any]
) -> Callable[..., None]:
    """It calls `start(self, params, profile, **more, **options)` with every option."""
    signature = _signature(rule, {"profile": rule.profiles[0].name, **more})

    def __init__(*arguments: Any, **keywords: Any) -> None:
        given = signature.bind(*arguments, **keywords)
        given.apply_defaults()
        start(**given.arguments)

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    return __init__


def _signature(rule: Rule, last: Mapping[str, Any]) -> Signature:
    keywords: dict[str, Parameter] = {}
    for spelling in rule.upstream_spellings:
        options = list(map(rule.option, spelling.options))
        defaults = [option.default for option in options]
        default = Parameter.empty if None in defaults else spelling.encode(*defaults)
        is_late = options[0].keyword_only or (
            default is Parameter.empty and any(p.default is not p.empty for p in keywords.values())
        )
        keywords[spelling.keyword] = Parameter(
            spelling.keyword,
            Parameter.KEYWORD_ONLY if is_late else Parameter.POSITIONAL_OR_KEYWORD,
            default=rule.keyword_defaults.get(spelling.keyword, default),
        )
    first = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in ("self", "params")]
    others = [Parameter(name, Parameter.KEYWORD_ONLY, default=last[name]) for name in last]
    ordered = [*first, *(keywords[name] for name in rule.keyword_order or keywords), *others]
    return Signature(sorted(ordered, key=lambda each: each.kind))
