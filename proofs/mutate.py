"""`python -m proofs.mutate [MODULE]...` shows that the proofs notice every change to the code.

It edits the rules, the spec and the error bound, one place at a time (proofs/mutation/edits.py).
A mutant that leaves every theorem proved must be explained in proofs/mutation/survivors.py.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from proofs.mutation.mutants import MODULES, Mutant, mutants
from proofs.mutation.survivors import SURVIVORS
from proofs.mutation.trials import Record, try_mutants
from proofs.theorems import all_theorems


def _entry(mutant: Mutant) -> tuple[str, str]:
    return mutant.function.name, mutant.change


def _is_in(name: str, scopes: Sequence[str]) -> bool:
    return any(f"{name}.".removeprefix("steplaw.").startswith(f"{each}.") for each in scopes)


def run(scopes: Sequence[str], record: Record, verbose: bool = False) -> bool:
    """Whether every survivor is explained, and every explanation has its survivor."""
    changes = [each for name in MODULES if _is_in(name, scopes) for each in mutants(name)]
    listed = {
        (function, change): reason
        for reason, functions in SURVIVORS.items()
        for function, texts in functions.items()
        for change in texts
    }
    reached = try_mutants(
        changes, all_theorems(), record, {m for m in changes if _entry(m) in listed}
    )
    alive = [each for each in changes if str(each) not in record.caught]
    explained = [each for each in alive if _entry(each) in listed]
    unexplained = [each for each in alive if each not in explained]
    stale = [f"{function}: {change}" for function, change in listed.keys() - map(_entry, explained)]
    stale = sorted(each for each in stale if _is_in(each, scopes))
    catches = {each: record.caught[str(each)] for each in changes if each not in alive}
    for mutant, catch in catches.items() if verbose else ():
        print(f"{catch.how:9} {mutant}  ({catch.theorem})")
    for mutant in unexplained:
        print(f"{'SURVIVED' if mutant.line in reached else 'NOT RUN':9} {mutant}")
    for entry in stale:
        print(f"STALE     {entry}")
    counts = Counter(catch.how for catch in catches.values())
    counts["survive, and are explained"] = len(explained)
    counts["survive unexplained"] = len(unexplained)
    print(f"{len(changes)} mutants: {', '.join(f'{n} {what}' for what, n in counts.items())}")
    return not (unexplained or stale)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m proofs.mutate", description=__doc__)
    parser.add_argument(
        "modules",
        nargs="*",
        default=["rules", "spec", "bound"],
        help="such as rules.adam, or spec (default: %(default)s)",
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="show every mutant")
    parser.add_argument("--cache", type=Path, help="a file of results, from which a run resumes")
    options = parser.parse_args(arguments)
    for name in options.modules:
        if not any(_is_in(each, [name]) for each in MODULES):
            parser.error(f"there is no module {name!r} to mutate")
    return 0 if run(options.modules, Record(options.cache), options.verbose) else 1


if __name__ == "__main__":
    sys.exit(main())
