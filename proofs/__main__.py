"""`python -m proofs [RULE | THEOREM]...` checks theorems and their negative controls."""

import argparse
import sys
import textwrap
import time
from collections.abc import Sequence

from proofs.outcome import Verdict
from proofs.theorem import Theorem
from proofs.theorems import all_theorems


def report(theorems: Sequence[Theorem], verbose: bool = False) -> bool:
    """Prints each row as it is decided, and says whether all are as they should be."""
    width = max(len(each.name) for each in theorems)
    print(f"{'theorem':{width}}  {'prover':13}  {'verdict':9}  {'control':9}  seconds")
    bad = 0
    for each in theorems:
        start = time.process_time()
        outcome, control = each.check(), each.check_control()
        seconds = time.process_time() - start
        verdicts = f"{outcome.verdict:9}  {control.verdict:9}"
        print(f"{each.name:{width}}  {each.prover:13}  {verdicts}  {seconds:7.2f}")
        good = outcome.verdict is Verdict.PROVED and control.verdict is Verdict.REFUTED
        bad += not good
        if verbose or not good:
            _print_indented(each.statement)
            _print_indented(outcome.detail)
            _print_indented(f"Control ({each.control}): {control.detail}")
        sys.stdout.flush()
    if bad:
        print(f"\nFAILED: {bad} of {len(theorems)} are not proved, or their control is not refuted")
    else:
        print(f"\n{len(theorems)} proved, and every control refuted")
    return not bad


def _print_indented(text: str) -> None:
    for line in textwrap.wrap(text, 96):
        print(f"    {line}")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m proofs", description=__doc__)
    parser.add_argument("names", nargs="*", help="rules or theorems to check (default: all)")
    parser.add_argument("-v", "--verbose", action="store_true", help="show statements, witnesses")
    parser.add_argument("--quick", action="store_true", help="leave out the long ones")
    options = parser.parse_args(arguments)
    theorems = all_theorems()
    for name in options.names:
        if not any(name == each.name or name in each.rules for each in theorems):
            parser.error(f"there is no rule or theorem {name!r}")
    theorems = [each for each in theorems if not (options.quick and each.is_long)]
    if options.names:
        theorems = [each for each in theorems if {each.name, *each.rules} & set(options.names)]
    return 0 if report(theorems, options.verbose) else 1


if __name__ == "__main__":
    sys.exit(main())
