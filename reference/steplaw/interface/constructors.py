"""An optimizer's constructor, made from its rule's options."""

from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

from steplaw.rules.rule import Rule


def constructor_of(rule: Rule, start: Callable[..., None]) -> Callable[..., None]:
    """It calls `start(self, params, profile, **options)` with every option."""
    signature = _signature(rule)

    def __init__(*arguments: Any, **keywords: Any) -> None:
        given = signature.bind(*arguments, **keywords)
        given.apply_defaults()
        start(**given.arguments)

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    return __init__


def _signature(rule: Rule) -> Signature:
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
    profile = Parameter("profile", Parameter.KEYWORD_ONLY, default=rule.profiles[0].name)
    ordered = [*first, *(keywords[name] for name in rule.keyword_order or keywords), profile]
    return Signature(sorted(ordered, key=lambda each: each.kind))
