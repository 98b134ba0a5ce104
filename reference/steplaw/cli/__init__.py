"""The command line. Exit status: 0 conforms, 1 does not, 2 the check could not be made."""

import io
import os
import sys
from typing import Annotated

import typer

from steplaw.cli import checking, offline, reading, vectors
from steplaw.oracle.errors import CheckError
from steplaw.oracle.report.describe import as_text

app = typer.Typer(
    help="Is my optimizer step right, and if not, where exactly is it wrong?",
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    checking.check,
    checking.identify,
    offline.init,
    offline.cases,
    offline.verify,
    vectors.vectors,
    reading.rules,
    reading.explain,
):
    app.command()(command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"steplaw {version('steplaw')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    return


def main(arguments: list[str] | None = None) -> int:
    """Whatever follows `--` is a program to check, and reaches a command as its context's `obj`."""
    words = sys.argv[1:] if arguments is None else arguments
    split = words.index("--") if "--" in words else len(words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = app(
            words[:split] or ["--help"], "steplaw", obj=words[split + 1 :], standalone_mode=False
        )
    except typer.TyperException as error:
        return _refuse(error.format_message())
    except (CheckError, OSError) as error:
        return _refuse(str(error))
    try:
        sys.stdout.flush()
    except BrokenPipeError:  # at its exit Python would try again, and change the status
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return status or 0


def _refuse(reason: str) -> int:
    print(f"steplaw: {as_text(reason, 1000)}", file=sys.stderr)
    return 2
