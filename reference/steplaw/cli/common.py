"""The flags and the output that the commands share."""

import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Protocol

import typer

from steplaw.cli import outputs
from steplaw.errors import CheckError
from steplaw.examining.examine import Progress
from steplaw.loading import is_file
from steplaw.report.commands import keyword_value
from steplaw.report.deviations import nearest_project

# The groups of flags in `--help`.
EXPECTED, SUBJECT, CASES = "What is expected", "How the subject runs", "Which cases run"
OUTPUT = "Output"


def option(group: str, name: str, metavar: str, help: str, *short: str) -> object:
    return typer.Option(name, *short, metavar=metavar, help=help, rich_help_panel=group)


RuleName = Annotated[
    str,
    typer.Argument(
        metavar="RULE",
        help="A name from `steplaw rules`, or a rule or an optimizer as file.py:NAME.",
    ),
]
Target = Annotated[
    str | None,
    typer.Argument(
        metavar="SUBJECT",
        help="The class or function to test, as file.py:NAME or package.module:NAME. "
        "For a program, leave this out and end the command with -- ./program.",
    ),
]
Choose = Annotated[
    list[str] | None,
    option(
        EXPECTED, "--choose", "NAME=VALUE", "Select a dialect; `steplaw rules` lists the choices."
    ),
]
Dtype = Annotated[
    str,
    option(
        EXPECTED,
        "--dtype",
        "FORMAT",
        "The parameters' format: float16, bfloat16, float32, float64.",
    ),
]
Contract = Annotated[
    list[str] | None,
    option(
        EXPECTED,
        "--precision",
        "KEY=VALUE",
        "Hold the subject to a claim about its precision, such as compute=float32. "
        "The keys are compute, grad, state and update.",
    ),
]
Mix = Annotated[
    str | None, option(EXPECTED, "--mix", "FORMAT", "Give some parameters this second format.")
]
Strict = Annotated[bool, option(EXPECTED, "--strict", "", "Turn notes into failures.")]
Profile = Annotated[
    str | None,
    option(EXPECTED, "--profile", "NAME", "Require the exact bits of this rounding profile."),
]
With = Annotated[
    list[str] | None,
    option(
        SUBJECT,
        "--with",
        "NAME=VALUE",
        "Always pass the subject this keyword, as in fused=True. The value is a Python literal, "
        "or else text. If it is an option of the rule, only that value is tested.",
    ),
]
Map = Annotated[
    list[str] | None,
    option(
        SUBJECT, "--map", "ARGUMENT=ROLE", "Say what an argument of a function is, as in rate=lr."
    ),
]
Arrays = Annotated[
    str | None,
    option(
        SUBJECT,
        "--arrays",
        "LIBRARY",
        "The arrays that a function or class is given: numpy, torch, jax or cupy.",
    ),
]
Device = Annotated[
    str | None,
    option(SUBJECT, "--device", "NAME", "Where the tensors live, such as cuda or cuda:1."),
]
Timeout = Annotated[
    float | None,
    option(
        SUBJECT,
        "--timeout",
        "SECONDS",
        "How long one step may take. The default is 30, or 10 for a program, and a large tensor "
        "gets longer. After two minutes of hangs, the remaining cases are not run.",
    ),
]
Jobs = Annotated[
    int,
    option(
        SUBJECT,
        "--jobs",
        "N",
        "The number of worker processes, up to 64. With 0, a Python subject runs in steplaw's own.",
    ),
]
Quick = Annotated[
    bool,
    option(
        CASES,
        "--quick",
        "",
        "Leave out long runs, the largest tensors, long lists and the random search.",
    ),
]
Only = Annotated[
    str | None,
    option(
        CASES,
        "--case",
        "ID",
        "Run only this case, suite (behaviour/resume) or level (edges). "
        "A * matches anything, and spaces separate several.",
    ),
]
Seed = Annotated[int, option(CASES, "--seed", "N", "The same seed always gives the same cases.")]
Search = Annotated[
    int,
    option(CASES, "--search", "N", "How many random cases join the fixed ones, up to a million."),
]
Cells = Annotated[
    int,
    option(
        CASES,
        "--cells",
        "N",
        "Give every tensor a multiple of N cells (elements), for a kernel that takes whole tiles. "
        "N may be up to 65,536.",
    ),
]
Shape = Annotated[
    list[str] | None,
    option(
        CASES,
        "--shape",
        "256x512",
        "Add cases of this shape, such as one of your model's. Repeat it for more.",
    ),
]
SmallestSide = Annotated[
    int,
    option(CASES, "--smallest-side", "N", "Make no axis of a tensor shorter than N, up to 128."),
]
Without = Annotated[
    list[str] | None,
    option(
        CASES,
        "--without",
        "WHAT",
        "The subject is not meant to take this: missing-gradients, empty, strides or groups. "
        "Repeat it for more.",
    ),
]
Huge = Annotated[
    bool,
    option(
        CASES,
        "--huge",
        "",
        "Add a tensor of over 2^31 cells, for a Python subject on Linux. In float32 it needs "
        "16 GiB, and 8 GiB more for each array of state.",
    ),
]
Json = Annotated[
    Path | None, option(OUTPUT, "--json", "FILE", "Also write the report to this file, as JSON.")
]
Shrink = Annotated[
    bool,
    option(
        OUTPUT,
        "--shrink/--no-shrink",
        "",
        "Cut a failing case down before showing it. Without that, a case runs only once, "
        "which suits a debugger.",
    ),
]
Output = Annotated[
    Path | None, option(OUTPUT, "--output", "FILE", "Write to this file instead of printing.", "-o")
]

_STYLES = {
    "^(FAIL|DOES NOT CONFORM)": "bold red",
    "^CONFORMS": "bold green",
    "^(note|known|stale)": "yellow",
}


class Verdict(Protocol):
    def __bool__(self) -> bool: ...
    def to_json(self) -> str: ...


def subject_of(context: typer.Context, target: str | None) -> str | list[str]:
    if bool(target) == bool(context.obj):
        raise CheckError("name one subject: file.py:Class, package.module:Class or -- ./program")
    return target or list(context.obj)


def keywords_of(pairs: list[str] | None) -> dict[str, object]:
    keywords: dict[str, object] = {}
    for pair in pairs or ():
        name, equals, text = pair.partition("=")
        if not equals or not name.isidentifier():
            raise CheckError(f"--with takes NAME=VALUE, not {pair!r}")
        try:
            keywords[name] = keyword_value(text)
        except (TypeError, MemoryError, RecursionError) as error:
            raise CheckError(f"--with {name} cannot be {text}: {error}") from error
    return keywords


def pairs_of(flag: str, words: list[str] | None) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for word in words or ():
        name, equals, value = word.partition("=")
        if not equals:
            raise CheckError(f"{flag} takes NAME=VALUE, not {word!r}")
        if pairs.setdefault(name, value) != value:
            raise CheckError(f"{flag} gives {name} twice, as {pairs[name]!r} and as {value!r}")
    return pairs


def files_of(subject: str | list[str]) -> list[str | Path | None]:
    """The files that this subject or rule is read from, and perhaps some words that name none."""
    if isinstance(subject, list):
        return [*subject, shutil.which(subject[0]), nearest_project(Path.cwd())]
    source = subject.rpartition(":")[0]
    module = Path(*source.split("."))
    siblings = Path(source).parent.glob("*.py") if is_file(source) else ()
    return [source, f"{module}.py", module / "__init__.py", *siblings, nearest_project(Path.cwd())]


@contextmanager
def progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console

    with Console(stderr=True).status("loading") as status:
        yield status.update


def deliver(verdict: Verdict, json_path: Path | None) -> int:
    """Prints it, in colour only on a terminal, and gives the exit status."""
    if json_path:  # first, since nobody may be reading what is printed
        outputs.write(json_path, [verdict.to_json()])
    text = str(verdict)
    if sys.stdout.isatty():
        from rich.console import Console
        from rich.text import Text

        styled = Text(text)
        for pattern, style in _STYLES.items():
            styled.highlight_regex(re.compile(pattern, re.MULTILINE), style)
        Console(soft_wrap=True).print(styled)
    else:
        with suppress(BrokenPipeError):
            print(text, flush=True)
    return 0 if verdict else 1
