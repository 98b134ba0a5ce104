"""`steplaw rules` and `steplaw explain`."""

import sys
from typing import Annotated

import typer

from steplaw import clauses
from steplaw.catalog import RULES


def rules() -> None:
    """List the rules, with their options and rounding profiles."""
    for rule in RULES.values():
        options = ", ".join(spelling.keyword for spelling in rule.upstream_spellings)
        print(f"{rule.name:<16}{rule.summary}")
        print(f"{'':<16}options: {options}\n{'':<16}profiles: {', '.join(rule.profiles)}")


def explain(
    clause: Annotated[str, typer.Argument(help="As a report gives it: spec/sgd.md#first-step")],
) -> None:
    """Print a clause of the specification, or a rule's whole page."""
    sys.stdout.buffer.write(clauses.text_of(clause).encode())
