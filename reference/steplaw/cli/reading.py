"""`steplaw rules` and `steplaw explain`."""

import sys
from typing import Annotated

import typer

from steplaw import clauses
from steplaw.rules import BUILT_IN


def rules() -> None:
    """List the rules, with their options, choices and rounding profiles."""
    indent = " " * 16
    for rule in BUILT_IN.values():
        print(f"{rule.name:<15} {rule.summary}")
        if rule.family != rule.name:
            words = BUILT_IN[rule.family].choose(**rule.chosen).arguments
            print(f"{indent}{' '.join(words)}")
            family = BUILT_IN[rule.family].assumed
            if own := [f"{n}={v}" for n, v in rule.assumed.items() if v != family[n]]:
                print(f"{indent}other defaults: {', '.join(own)}")
            continue
        print(f"{indent}options: {', '.join(each.keyword for each in rule.upstream_spellings)}")
        for name, choice in rule.open_choices.items():
            values = [*choice.values, *(["[...]"] if choice.spelled_out else [])]
            print(f"{indent}--choose {name}={'|'.join(values)}")
        print(f"{indent}profiles: {', '.join(each.name for each in rule.profiles)}")


def explain(
    clause: Annotated[
        str,
        typer.Argument(
            help="A rule's name, or a section as a report cites it: spec/sgd.md#first-step"
        ),
    ],
) -> None:
    """Print a clause of the specification, or a rule's whole page."""
    sys.stdout.buffer.write(clauses.text_of(clause).encode())
