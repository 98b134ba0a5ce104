"""The flags and the output that the commands share."""

import ast
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, Protocol

import typer

from steplaw.oracle.errors import CheckError
from steplaw.oracle.examine import Progress

RuleName = Annotated[str, typer.Argument(metavar="RULE", help="See `steplaw rules`.")]
Target = Annotated[
    str | None,
    typer.Argument(metavar="SUBJECT", help="file.py:Class, package.module:Class, or -- ./program"),
]
Dtype = Annotated[str, typer.Option(help="float16, bfloat16, float32 or float64.")]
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
    float, typer.Option(metavar="SECONDS", help="How long a program may be silent.")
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
        with suppress(SyntaxError, ValueError):
            keywords[name] = ast.literal_eval(text)
    return keywords


def require_writable(path: Path | None) -> None:
    """Said before the work, not after it."""
    if path and (path.is_dir() or not path.parent.is_dir()):
        why = "it is a directory" if path.is_dir() else f"there is no directory {path.parent}"
        raise CheckError(f"cannot write {path}: {why}")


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
    text = str(verdict).encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)
    if sys.stdout.isatty():
        from rich.console import Console
        from rich.text import Text

        styled = Text(text)
        for pattern, style in _STYLES.items():
            styled.highlight_regex(re.compile(pattern, re.MULTILINE), style)
        Console(soft_wrap=True).print(styled)
    else:
        print(text)
    if json_path:
        json_path.write_text(verdict.to_json())
    return 0 if verdict else 1
