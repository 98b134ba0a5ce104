"""`steplaw check` and `steplaw identify`."""

from typing import Annotated

import typer

from steplaw import api, identification
from steplaw.cli import common
from steplaw.oracle.plan import DEFAULT_SEARCH
from steplaw.subjects import DEFAULT_TIMEOUT


def check(
    context: typer.Context,
    rule: common.RuleName,
    target: common.Target = None,
    dtype: common.Dtype = "float32",
    keywords: common.With = None,
    json: common.Json = None,
    seed: common.Seed = 0,
    search: common.Search = DEFAULT_SEARCH,
    quick: common.Quick = False,
    case: common.Only = None,
    shrink: Annotated[bool, typer.Option(help="Without it, a case runs only once.")] = True,
    strict: common.Strict = False,
    profile: common.Profile = None,
    timeout: common.Timeout = DEFAULT_TIMEOUT,
) -> int:
    """Judge an implementation against a rule."""
    common.require_writable(json)
    with common.progress() as progress:
        report = api.check(
            rule,
            common.subject_of(context, target),
            dtype=dtype,
            keywords=common.keywords_of(keywords),
            seed=seed,
            search=search,
            quick=quick,
            case=case,
            shrink=shrink,
            strict=strict,
            profile=profile,
            timeout=timeout,
            progress=progress,
        )
    return common.deliver(report, json)


def identify(
    context: typer.Context,
    target: common.Target = None,
    dtype: common.Dtype = "float32",
    keywords: common.With = None,
    json: common.Json = None,
    timeout: common.Timeout = DEFAULT_TIMEOUT,
) -> int:
    """Name the rule, dialect and rounding profile that an implementation follows."""
    common.require_writable(json)
    with common.progress() as progress:
        found = identification.identify(
            common.subject_of(context, target),
            dtype=dtype,
            keywords=common.keywords_of(keywords),
            timeout=timeout,
            progress=progress,
        )
    return common.deliver(found, json)
