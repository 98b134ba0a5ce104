"""`steplaw check` and `steplaw identify`."""

from typing import Annotated

import typer

from steplaw import api, identification
from steplaw.cases.plan import DEFAULT_SEARCH
from steplaw.cli import common, outputs


def check(
    context: typer.Context,
    rule: common.RuleName,
    target: common.Target = None,
    choose: common.Choose = None,
    dtype: common.Dtype = "float32",
    precision: common.Contract = None,
    mix: common.Mix = None,
    strict: common.Strict = False,
    profile: common.Profile = None,
    keywords: common.With = None,
    mapped: common.Map = None,
    arrays: common.Arrays = None,
    device: common.Device = None,
    timeout: common.Timeout = None,
    jobs: common.Jobs = 1,
    quick: common.Quick = False,
    case: common.Only = None,
    seed: common.Seed = 0,
    search: common.Search = DEFAULT_SEARCH,
    cells: common.Cells = 1,
    smallest_side: common.SmallestSide = 0,
    without: common.Without = None,
    shape: common.Shape = None,
    huge: common.Huge = False,
    json: common.Json = None,
    shrink: common.Shrink = True,
) -> int:
    """Judge an implementation against a rule.

    The exit status is 0 if it conforms, 1 if it does not, and 2 if there is no verdict.
    """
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
            shape=shape or (),
            timeout=timeout,
            jobs=jobs,
            cells=cells,
            smallest_side=smallest_side,
            without=without or (),
            map=common.pairs_of("--map", mapped),
            arrays=arrays,
            device=device,
            progress=progress,
        )
    return common.deliver(report, json)


def identify(
    context: typer.Context,
    target: common.Target = None,
    dtype: common.Dtype = "float32",
    rule: Annotated[
        list[str] | None,
        common.option(common.EXPECTED, "--rule", "FILE.py:NAME", "Try a rule of your own too."),
    ] = None,
    keywords: common.With = None,
    mapped: common.Map = None,
    arrays: common.Arrays = None,
    device: common.Device = None,
    timeout: common.Timeout = None,
    jobs: common.Jobs = 1,
    cells: common.Cells = 1,
    smallest_side: common.SmallestSide = 0,
    without: common.Without = None,
    json: common.Json = None,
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
            smallest_side=smallest_side,
            without=without or (),
            map=common.pairs_of("--map", mapped),
            arrays=arrays,
            device=device,
            progress=progress,
        )
    return common.deliver(found, json)
