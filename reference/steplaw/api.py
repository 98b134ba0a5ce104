"""`steplaw.check`: the command line's check, from Python."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

from steplaw import tracing
from steplaw.cases.domain import features_of
from steplaw.cases.given_shapes import Shapes, shapes_of
from steplaw.cases.plan import DEFAULT_SEARCH, Plan
from steplaw.errors import CheckError
from steplaw.examining.examine import Progress, examine
from steplaw.judging.symptoms import WRONG_VALUE
from steplaw.loading import SubjectName
from steplaw.numbers.formats import FORMATS, Format
from steplaw.numbers.precision import Contract, FormatName, name_of
from steplaw.report.commands import LiveCommands
from steplaw.report.deviations import declared
from steplaw.report.report import Report
from steplaw.rules import BUILT_IN
from steplaw.subjects import with_subject
from steplaw.subjects.devices.placement import Placement, TorchDevice
from steplaw.tracing import RuleName, rule_of

LONGEST_COMPARISON = 30  # seconds, of a failed subject's formula with the rule's


def format_named(dtype: object) -> Format:
    """By its name, or by a dtype of NumPy or PyTorch."""
    if (name := name_of(dtype)) not in FORMATS:
        raise CheckError(f"there is no dtype {name!r}; the formats are {', '.join(FORMATS)}")
    return FORMATS[name]


def plan_of(
    rule: RuleName,
    *,
    choices: Mapping[str, str] | None = None,
    dtype: FormatName = "float32",
    precision: Contract | None = None,
    mix: FormatName | None = None,
    seed: int = 0,
    search: int = DEFAULT_SEARCH,
    quick: bool = False,
    case: str | None = None,
    cells: int = 1,
    huge: bool = False,
    shape: Shapes = (),
    smallest_side: int = 0,
    without: Sequence[str] = (),
) -> Plan:
    """From those keywords of `check` that decide which cases there are."""
    found = rule_of(rule, choices)
    return Plan(
        found,
        format_named(dtype),
        contract=precision,
        mix=None if mix is None else format_named(mix),
        seed=seed,
        search=search,
        quick=quick,
        only=case,
        cells=cells,
        huge=huge,
        shapes=shapes_of(shape),
        smallest_side=smallest_side,
        without=features_of([*features_of(without), *found.without]),
    )


class CheckKeywords(TypedDict, total=False):
    """Those of `check`, apart from `dtype`."""

    choices: Mapping[str, str] | None
    precision: Contract | None
    mix: FormatName | None
    keywords: Mapping[str, object] | None
    seed: int
    search: int
    quick: bool
    case: str | None
    shrink: bool
    strict: bool
    profile: str | None
    timeout: float | None
    jobs: int
    cells: int
    huge: bool
    shape: Shapes
    smallest_side: int
    without: Sequence[str]
    map: Mapping[str, str] | None
    arrays: str | None
    device: str | TorchDevice | None
    project: str | os.PathLike[str]
    progress: Progress


def check(
    rule: RuleName,
    subject: SubjectName,
    *,
    choices: Mapping[str, str] | None = None,
    dtype: FormatName = "float32",
    precision: Contract | None = None,
    mix: FormatName | None = None,
    keywords: Mapping[str, object] | None = None,
    seed: int = 0,
    search: int = DEFAULT_SEARCH,
    quick: bool = False,
    case: str | None = None,
    shrink: bool = True,
    strict: bool = False,
    profile: str | None = None,
    timeout: float | None = None,
    jobs: int = 1,
    cells: int = 1,
    huge: bool = False,
    shape: Shapes = (),
    smallest_side: int = 0,
    without: Sequence[str] = (),
    map: Mapping[str, str] | None = None,
    arrays: str | None = None,
    device: str | TorchDevice | None = None,
    project: str | os.PathLike[str] = ".",
    progress: Progress = lambda check: None,
) -> Report:
    """Judges a subject: a class or a function, its name as "file.py:NAME", or a command as a list.

    `keywords` is `--with`, `choices` is `--choose`, and the other arguments are flags. Deviations
    are read from the nearest pyproject.toml at or above `project`. `progress` is told the id of
    the suite that is running. Raises `CheckError` if no check can be made.

    >>> report = check("sgd", "steplaw.fast:SGD", case="bits", keywords={"profile": "torch-fma"})
    >>> report.conforms, report.profiles
    (True, ('torch-fma',))
    """
    placement = Placement.of(arrays, device, map)
    plan = plan_of(
        rule,
        choices=choices,
        dtype=dtype,
        precision=precision,
        mix=mix,
        seed=seed,
        search=search,
        quick=quick,
        case=case,
        cells=cells,
        huge=huge,
        shape=shape,
        smallest_side=smallest_side,
        without=without,
    )
    plan = replace(plan, strict=strict, profile=profile, shrinks=shrink, device=placement.device)
    deviations = declared(Path(project).resolve(), [*BUILT_IN, plan.rule.name])
    report = with_subject(
        lambda opened: examine(plan, opened(plan.rule), progress=progress, deviations=deviations),
        subject,
        keywords or {},
        timeout,
        jobs,
        replace(placement, state=plan.precision.state),
    )
    is_unexplained = any(x.id == WRONG_VALUE.id and not x.is_cause for x in report.failures)
    if is_unexplained and shrink and jobs and (isinstance(subject, str) or callable(subject)):
        with suppress(CheckError):  # most kernels cannot be read
            read = tracing.read(subject, keywords or {}, plan.rule, seconds=LONGEST_COMPARISON)
            if read.is_same is False:
                report = replace(report, formulas=tuple(read.text.splitlines()))
    commands = LiveCommands(
        plan, keywords or {}, subject, timeout, arrays, placement.device, placement.mapped
    )
    return commands.added_to(report)
