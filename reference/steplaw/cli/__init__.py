"""The command line. Exit status: 0 conforms, 1 does not, 2 the check could not be made."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from steplaw.cli import auditing, checking, offline, reading, showing, vectors
from steplaw.errors import CheckError
from steplaw.report.describe import as_text

EXAMPLES: dict[Callable[..., object], list[str]] = {
    checking.check: [
        "steplaw check sgd mine.py:MySGD --quick",
        "steplaw check adam torch.optim:Adam --with fused=True",
        "steplaw check adamw mine.py:step --dtype bfloat16 --precision compute=float32",
        "steplaw check sgd -- ./kernel",
    ],
    checking.identify: ["steplaw identify mine.py:MySGD", "steplaw identify -- ./kernel"],
    showing.show: [
        "steplaw show pytorch_optimizer:AdEMAMix",
        "steplaw show mine.py:MyAdam --against adamw",
    ],
    auditing.audit: [
        "steplaw audit train.py --epochs 3",
        "torchrun --nproc-per-node 2 -m steplaw audit --json audit.json train.py",
    ],
    offline.init: ["steplaw init c", "steplaw init python my_adamw --rule adamw"],
    offline.cases: [
        "./kernel < /dev/null > offer.txt",
        "steplaw cases sgd --offer offer.txt --output cases.txt",
    ],
    offline.verify: ["./kernel < cases.txt > results.txt", "steplaw verify cases.txt results.txt"],
    vectors.vectors: ["steplaw vectors adam --dtype float64 --output adam.json"],
    reading.rules: ["steplaw rules"],
    reading.explain: ["steplaw explain spec/sgd.md#first-step", "steplaw explain adam"],
}

app = typer.Typer(
    help="Is my optimizer step right, and if not, where exactly is it wrong?",
    epilog="For example:\nsteplaw check sgd mine.py:MySGD\nsteplaw check --help",
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command, examples in EXAMPLES.items():
    # Whatever follows a script's name is the script's.
    settings = {"allow_interspersed_args": command is not auditing.audit}
    app.command(epilog="\n".join(["For example:", *examples]), context_settings=settings)(command)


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
    is_ours = words[:1] != ["audit"]  # or else the process is a script's
    if is_ours and arguments is None:  # a check makes many objects but few cycles
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)  # or else the exit would search them all
    split = words.index("--") if is_ours and "--" in words else len(words)
    if is_ours and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = app(
            words[:split] or ["--help"], "steplaw", obj=words[split + 1 :], standalone_mode=False
        )
    except typer.TyperException as error:
        named = [word for word in words[:1] if word in (each.__name__ for each in EXAMPLES)]
        manual = " ".join(["steplaw", *named, "--help"])
        return _refuse(f"{error.format_message()} (see `{manual}`)")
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
