"""`steplaw show`."""

from pathlib import Path
from typing import Annotated

import typer

from steplaw import tracing
from steplaw.cli import common, outputs


def show(
    subject: Annotated[
        str, typer.Argument(metavar="SUBJECT", help="An optimizer, as file.py:NAME or module:NAME.")
    ],
    against: Annotated[
        str | None,
        common.option(common.EXPECTED, "--against", "RULE", "Compare the formula with a rule's."),
    ] = None,
    choose: common.Choose = None,
    keywords: common.With = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write the formula as a rule."),
    ] = None,
) -> int:
    """Print the update that an optimizer's code computes.

    With --against, the exit status is 0 if the formulas are the same, 1 if they differ, and 2 if
    steplaw cannot tell.
    """
    outputs.require_writable(output, [*common.files_of(subject), *common.files_of(against or "")])
    choices, given = common.pairs_of("--choose", choose), common.keywords_of(keywords)
    shown = tracing.show(subject, against=against, choices=choices, keywords=given)
    print(shown)
    if output:
        outputs.write(output, [shown.source])
    return 0 if against is None or shown.is_same else 2 if shown.is_same is None else 1
