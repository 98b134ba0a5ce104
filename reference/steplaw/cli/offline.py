"""`steplaw init`, and `steplaw cases` and `steplaw verify` for a program that runs elsewhere."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from steplaw import templates
from steplaw.api import format_named, plan_of
from steplaw.cases.plan import DEFAULT_SEARCH
from steplaw.cli import common, outputs
from steplaw.errors import CheckError
from steplaw.examining.examine import examine
from steplaw.protocol.files import open_lines
from steplaw.report.commands import RecordedCommands
from steplaw.report.deviations import declared
from steplaw.rules import BUILT_IN
from steplaw.subjects.recorded import RecordedSubject, cases_text, greeting_in
from steplaw.tracing import rule_of


def init(
    language: Annotated[
        str, typer.Argument(metavar="LANGUAGE", help="c, python, rust, cuda or triton.")
    ],
    directory: Annotated[
        Path, typer.Argument(metavar="[DIRECTORY]", help="Where to write the files.")
    ] = Path(),
    rule: Annotated[str, typer.Option(help="See `steplaw rules`.")] = "sgd",
    dtype: common.Dtype = "float32",
) -> None:
    """Write a starting point for a kernel, and print the commands that check it."""
    if language not in templates.LANGUAGES:
        known = ", ".join(templates.LANGUAGES)
        raise CheckError(f"there is no starting point for {language!r}, only for {known}")
    chosen = rule_of(rule), format_named(dtype)
    texts = {directory / n: text for n, text in templates.LANGUAGES[language](*chosen).items()}
    for path in texts:
        if path.exists() or path.is_symlink():
            raise CheckError(f"{path} exists, so nothing was written; name another directory")
    directory.mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    sentence, *commands = templates.advice(language, *chosen, str(next(iter(texts))))
    print(f"wrote {' and '.join(map(str, texts))}\n{sentence}")
    if directory != Path():
        print(f"  cd {directory}")
    for command in commands:
        print(f"  {command}")


def cases(
    context: typer.Context,
    rule: common.RuleName,
    choose: common.Choose = None,
    dtype: common.Dtype = "float32",
    precision: common.Contract = None,
    mix: common.Mix = None,
    keywords: common.With = None,
    offer: Annotated[
        Path | None,
        common.option(
            common.CASES,
            "--offer",
            "FILE",
            "A file with the program's greeting. Only the cases that it can take are written.",
        ),
    ] = None,
    quick: common.Quick = False,
    case: common.Only = None,
    seed: common.Seed = 0,
    search: common.Search = DEFAULT_SEARCH,
    cells: common.Cells = 1,
    smallest_side: common.SmallestSide = 0,
    without: common.Without = None,
    shape: common.Shape = None,
    output: common.Output = None,
) -> None:
    """Write the cases as a program's standard input, to be run anywhere."""
    if context.obj:
        raise CheckError("`cases` runs no program: give what it prints as --offer FILE")
    outputs.require_writable(output, [offer, *common.files_of(rule)])
    if output is None and sys.stdout.isatty():
        raise CheckError("the cases are too many for a terminal: give --output FILE")
    plan = plan_of(
        rule,
        choices=common.pairs_of("--choose", choose),
        dtype=dtype,
        precision=common.pairs_of("--precision", precision),
        mix=mix,
        seed=seed,
        search=search,
        quick=quick,
        case=case,
        cells=cells,
        shape=shape or (),
        smallest_side=smallest_side,
        without=without or (),
    )
    greeting = greeting_in(offer) if offer else None
    pieces = cases_text(plan, greeting, common.keywords_of(keywords))
    if output is None:
        sys.stdout.writelines(pieces)
    else:
        outputs.write(output, pieces)


def verify(
    cases: Annotated[Path, typer.Argument(metavar="CASES", help="What `steplaw cases` wrote.")],
    results: Annotated[Path, typer.Argument(metavar="RESULTS", help="What the program printed.")],
    rule: Annotated[
        str | None,
        common.option(
            common.EXPECTED, "--rule", "FILE.py:NAME", "Your own rule, if the cases are for one."
        ),
    ] = None,
    strict: common.Strict = False,
    profile: common.Profile = None,
    name: Annotated[
        str | None,
        common.option(
            common.OUTPUT, "--name", "NAME", "The subject's name in the report and in deviations."
        ),
    ] = None,
    json: common.Json = None,
) -> int:
    """Judge the results that a program has given for a file of cases."""
    outputs.require_writable(json, [cases, results, *common.files_of(rule or "")])
    deviations = declared(Path.cwd(), BUILT_IN)
    with open_lines(cases) as given, open_lines(results) as got, common.progress() as progress:
        subject = RecordedSubject(given, got, name or str(results), rule_of(rule) if rule else None)
        plan = replace(subject.plan, strict=strict, profile=profile)
        report = examine(plan, subject, subject.cases(), progress, deviations)
    commands = RecordedCommands(plan, subject.head.keywords, results, name)
    return common.deliver(commands.added_to(report), json)
