"""The flags and the output that the commands share."""

import ast
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, Protocol

import typer

from steplaw.cli import outputs
from steplaw.oracle.errors import CheckError
from steplaw.oracle.examine import Progress
from steplaw.oracle.loading import is_file
from steplaw.oracle.report.deviations import nearest_project

RuleName = Annotated[
    str, typer.Argument(metavar="RULE", help="See `steplaw rules`. Your own: file.py:NAME")
]
Choose = Annotated[
    list[str] | None,
    typer.Option("--choose", metavar="NAME=VALUE", help="Select a dialect of the rule."),
]
Target = Annotated[
    str | None,
    typer.Argument(metavar="SUBJECT", help="file.py:Class, package.module:Class, or -- ./program"),
]
Dtype = Annotated[str, typer.Option(help="float16, bfloat16, float32 or float64.")]
Contract = Annotated[
    list[str] | None,
    typer.Option(
        "--precision", metavar="KEY=VALUE", help="What it claims of compute, grad, state or update."
    ),
]
Mix = Annotated[
    str | None, typer.Option(metavar="FORMAT", help="Some parameters take this other format.")
]
With = Annotated[
    list[str] | None,
    typer.Option("--with", metavar="NAME=VALUE", help="A fixed keyword for the subject."),
]
Json = Annotated[
    Path | None, typer.Option("--json", metavar="FILE", help="Write the report as data.")
]
Seed = Annotated[int, typer.Option(help="The same seed gives the same cases.")]
Search = Annotated[int, typer.Option(metavar="N", help="Cases that Hypothesis draws.")]
Quick = Annotated[
    bool, typer.Option("--quick", help="Leave out long runs, large tensors and the search.")
]
Only = Annotated[
    str | None, typer.Option("--case", metavar="ID", help="Run one case, check or level.")
]
Strict = Annotated[bool, typer.Option("--strict", help="Turn notes into failures.")]
Profile = Annotated[str | None, typer.Option(metavar="NAME", help="Demand this profile's bits.")]
Timeout = Annotated[
    float | None,
    typer.Option(
        metavar="SECONDS", help="How long one step may take. Default: 30, or 10 for a program."
    ),
]
Jobs = Annotated[
    int,
    typer.Option(metavar="N", help="Worker processes. With 0, a Python subject runs in this one."),
]
Cells = Annotated[int, typer.Option(metavar="N", help="Give every tensor a multiple of N cells.")]
Arrays = Annotated[
    str | None,
    typer.Option(
        metavar="LIBRARY", help="What a function or class gets: numpy, torch, jax or cupy."
    ),
]
Device = Annotated[
    str | None, typer.Option(metavar="NAME", help="Where the tensors live, such as cuda or cuda:1.")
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


def keywords_of(pairs: list[str] | None) -> dict[str, Any]:
    """A value is a Python literal, or else text."""
    keywords: dict[str, Any] = {}
    for pair in pairs or ():
        name, equals, text = pair.partition("=")
        if not equals or not name.isidentifier():
            raise CheckError(f"--with takes NAME=VALUE, not {pair!r}")
        keywords[name] = {"true": True, "false": False}.get(text, text)
        try:
            keywords[name] = ast.literal_eval(text)
        except (SyntaxError, ValueError):
            pass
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
