"""The command line. Exit status: 0 conforms, 1 does not, 2 the check could not be made."""

import sys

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


def main(arguments: list[str] | None = None) -> int:
    """Whatever follows `--` is a program to check, and reaches a command as its context's `obj`."""
    words = sys.argv[1:] if arguments is None else arguments
    split = words.index("--") if "--" in words else len(words)
    try:
        status = app(
            words[:split] or ["--help"], "steplaw", obj=words[split + 1 :], standalone_mode=False
        )
    except typer.TyperException as error:
        return _refuse(error.format_message())
    except (CheckError, OSError) as error:
        return _refuse(str(error))
    return status or 0


def _refuse(reason: str) -> int:
    print(f"steplaw: {as_text(reason, 600)}", file=sys.stderr)
    return 2
