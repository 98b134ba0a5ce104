"""`python -m proofs.confirm [THEOREM]...` has a second solver answer what the proofs ask Z3.

Without names, it takes every theorem but the long ones whose prover is not Z3, and checks the
counts in docs/trust.md. Controls are left out, since their counterexamples are replayed.
"""

import argparse
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from proofs.outcome import Verdict
from proofs.provers import smtlib
from proofs.provers.smtlib import is_about_floats
from proofs.provers.solver import recording
from proofs.theorem import Theorem
from proofs.theorems import all_theorems

PAGE = Path(__file__).parents[1] / "docs" / "trust.md"
COUNTS = re.compile(r"(?s)(?<=<!--counts-->\n).*?(?=\n<!--end-->)")
LEAST_SHARE = 0.9


class Asked(NamedTuple):
    name: str
    script: str
    first: str  # Z3's answer
    second: str

    @property
    def is_confirmed(self) -> bool:
        return self.first == self.second != "unknown"

    @property
    def is_contradicted(self) -> bool:
        return {self.first, self.second} == {"sat", "unsat"}


class NotProvedError(Exception):
    pass


_script = cache(smtlib.script)


def ask_again(theorem: Theorem) -> Iterator[Asked]:
    from proofs.provers.second_solvers import second_answer  # which needs the `peers` extra

    with recording() as queries:
        outcome = theorem.check()
    if outcome.verdict is not Verdict.PROVED:
        raise NotProvedError(f"{theorem.name} is {outcome.verdict}: {outcome.detail}")
    for number, query in enumerate(queries, 1):
        script = _script(query.formula)
        yield Asked(f"{theorem.name}-{number}", script, query.answer, second_answer(script))


def failures(asked: Sequence[Asked]) -> Iterator[str]:
    for each in asked:
        if each.is_contradicted:
            yield f"{each.name}: Z3 says {each.first}, but the second solver says {each.second}"
        elif is_about_floats(each.script) and not each.is_confirmed:
            yield f"{each.name}: a query about floats is not confirmed"


def shortfalls(asked: Sequence[Asked]) -> Iterator[str]:
    """Repeated queries and satisfiable ones are easy, so the share must also hold without them."""
    reals = [each for each in asked if not is_about_floats(each.script)]
    proofs = list({each.script: each for each in reals if each.first == "unsat"}.values())
    for words, queries in {"queries": reals, "distinct proofs": proofs}.items():
        print(f"cvc5 confirms {_share(queries)} {words} about reals")
        if sum(each.is_confirmed for each in queries) < LEAST_SHARE * len(queries):
            yield f"fewer than {LEAST_SHARE:.0%} of the {words} about reals are confirmed"


def theorem_count() -> str:
    return f"There are {len(all_theorems())} theorems."


def confirmations(asked: Sequence[Asked]) -> str:
    floats = [each for each in asked if is_about_floats(each.script)]
    reals = [each for each in asked if not is_about_floats(each.script)]
    return (
        f"Counting repeats, Bitwuzla confirms {_share(floats)} queries about floats, and cvc5 "
        f"{_share(reals)} about reals."
    )


def _share(asked: Sequence[Asked]) -> str:
    return f"{sum(each.is_confirmed for each in asked):,} of {len(asked):,}"


def _export(asked: Iterable[Asked], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for each in asked:
        (folder / f"{each.name}.{each.first}.smt2").write_text(each.script, "utf-8")


def stale_counts(asked: Sequence[Asked], rewrites: bool) -> Iterator[str]:
    text = PAGE.read_text("utf-8")
    counts = textwrap.fill(f"{theorem_count()} {confirmations(asked)}", 100)
    if rewrites:
        PAGE.write_text(COUNTS.sub(counts, text), "utf-8")
    elif COUNTS.findall(text) != [counts]:
        yield f"the counts in {PAGE.name} are stale; run `python -m proofs.confirm --write`"


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m proofs.confirm", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="THEOREM")
    parser.add_argument("--export", type=Path, metavar="FOLDER", help="save each query there")
    parser.add_argument("--write", action="store_true", help="put the counts in docs/trust.md")
    options = parser.parse_args(arguments)
    by_name = {each.name: each for each in all_theorems()}
    if unknown := [name for name in options.names if name not in by_name]:
        parser.error(f"there is no theorem {unknown[0]!r}")
    if options.write and options.names:
        parser.error("--write counts over all theorems, so it takes no names")
    usual = [name for name, each in by_name.items() if "Z3" in each.prover or not each.is_long]
    asked: list[Asked] = []
    problems = []
    for name in options.names or usual:
        try:
            found = list(ask_again(by_name[name]))
        except NotProvedError as error:
            problems.append(str(error))
            continue
        if found:
            print(f"{name}: {_share(found)}", flush=True)
        asked += found
    for each in asked:
        if "unknown" in (each.first, each.second):
            print(f"undecided: {each.name}")
    print(confirmations(asked))
    if options.export:
        _export(asked, options.export)
    problems += failures(asked)
    if not options.names:
        problems += shortfalls(asked)
        problems += stale_counts(asked, rewrites=options.write and not problems)
    for problem in problems:
        print(f"FAILED: {problem}")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
