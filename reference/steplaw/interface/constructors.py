"""The constructor of a class that is made at run time, for a dialect or a user's own rule."""

from collections.abc import Callable
from inspect import Parameter, Signature

from steplaw.rules.rule import Rule


def constructor_of(rule: Rule) -> Callable[..., None]:
    """It has the same form as those in `signatures`."""
    signature = signature_of(rule)

    def __init__(*arguments: object, **keywords: object) -> None:
        given = signature.bind(*arguments, **keywords)
        given.apply_defaults()
        options = dict(given.arguments)
        self, params = options.pop("self"), options.pop("params")
        settings = {name: options.pop(name) for name in ("profile", "precision", "seed")}
        self._start(params, options, **settings)

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    return __init__


def signature_of(rule: Rule) -> Signature:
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
    settings = {"profile": rule.profiles[0].name, "precision": None, "seed": 0}
    last = [Parameter(name, Parameter.KEYWORD_ONLY, default=x) for name, x in settings.items()]
    ordered = [*first, *(keywords[name] for name in rule.keyword_order or keywords), *last]
    return Signature(sorted(ordered, key=lambda each: each.kind))
