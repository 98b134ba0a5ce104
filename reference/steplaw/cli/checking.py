"""`steplaw check` and `steplaw identify`."""

from typing import Annotated

import typer

from steplaw import api, identification
from steplaw.cli import common, outputs
from steplaw.oracle.plan import DEFAULT_SEARCH


def check(
    context: typer.Context,
    rule: common.RuleName,
    target: common.Target = None,
    choose: common.Choose = None,
    dtype: common.Dtype = "float32",
    precision: common.Contract = None,
    mix: common.Mix = None,
    keywords: common.With = None,
    json: common.Json = None,
    seed: common.Seed = 0,
    search: common.Search = DEFAULT_SEARCH,
    quick: common.Quick = False,
    case: common.Only = None,
    shrink: Annotated[bool, typer.Option(help="Without it, a case runs only once.")] = True,
    strict: common.Strict = False,
    profile: common.Profile = None,
    timeout: common.Timeout = None,
    jobs: common.Jobs = 1,
    cells: common.Cells = 1,
    arrays: common.Arrays = None,
    device: common.Device = None,
    huge: Annotated[bool, typer.Option("--huge", help="Add a tensor of over 2^31 cells.")] = False,
) -> int:
    """Judge an implementation against a rule."""
    subject = common.subject_of(context, target)
    outputs.require_writable(json, [*common.files_of(subject), *common.files_of(rule)])
    with common.progress() as progress:
        report = api.check(
            rule,
            subject,
            dtype=dtype,
            keywords=common.keywords_of(keywords),
            choices=common.pairs_of("--choose", choose),
            precision=common.pairs_of("--precision", precision),
            mix=mix,
            seed=seed,
            search=search,
            quick=quick,
            case=case,
            shrink=shrink,
            strict=strict,
            profile=profile,
            huge=huge,
            timeout=timeout,
            jobs=jobs,
            cells=cells,
            arrays=arrays,
            device=device,
            progress=progress,
        )
    return common.deliver(report, json)


def identify(
    context: typer.Context,
    target: common.Target = None,
    dtype: common.Dtype = "float32",
    keywords: common.With = None,
    json: common.Json = None,
    timeout: common.Timeout = None,
    jobs: common.Jobs = 1,
    cells: common.Cells = 1,
    arrays: common.Arrays = None,
    device: common.Device = None,
    rule: Annotated[
        list[str] | None, typer.Option(metavar="FILE.py:NAME", help="Try a rule of your own too.")
    ] = None,
) -> int:
    """Name the rule, dialect and rounding profile that an implementation follows."""
    subject = common.subject_of(context, target)
    inputs = (file for each in (subject, *(rule or ())) for file in common.files_of(each))
    outputs.require_writable(json, inputs)
    with common.progress() as progress:
        found = identification.identify(
            subject,
            rules=rule or (),
            dtype=dtype,
            keywords=common.keywords_of(keywords),
            timeout=timeout,
            jobs=jobs,
            cells=cells,
            arrays=arrays,
            device=device,
            progress=progress,
        )
    return common.deliver(found, json)
