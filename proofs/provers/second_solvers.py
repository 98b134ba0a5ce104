"""Asks Bitwuzla about floats and cvc5 about reals. Each reads nothing but an SMT-LIB script.

Their limits count work and not time, so an answer is the same on every machine, however busy.
"""

from collections.abc import Mapping
from functools import cache
from itertools import count

import bitwuzla
import cvc5

from proofs.provers.smtlib import is_about_floats

# Bitwuzla asks whether to stop at fixed points of its search. The hardest query takes a fiftieth.
MOST_POLLS = 5_000_000
# Linear lemmas go first. Coverings decide more, but cvc5 cannot stop in the midst of one.
_CVC5_ATTEMPTS = (
    {"nl-cov": "false", "nl-ext": "full", "nl-ext-tplanes": "true", "rlimit-per": "15000"},
    {"nl-cov": "true", "nl-ext": "none", "rlimit-per": "60000"},
)


@cache
def second_answer(script: str) -> str:
    """One of "sat", "unsat" and "unknown"."""
    if is_about_floats(script):
        return _ask_bitwuzla(script)
    answers = (_ask_cvc5(script, options) for options in _CVC5_ATTEMPTS)
    return next((each for each in answers if each != "unknown"), "unknown")


def _ask_bitwuzla(script: str) -> str:
    parser, polls = bitwuzla.Parser(bitwuzla.TermManager(), bitwuzla.Options()), count()
    parser.configure_terminator(lambda: next(polls) > MOST_POLLS)
    parser.parse(script, parse_only=True, parse_file=False)
    return str(parser.bitwuzla().check_sat())


def _ask_cvc5(script: str, options: Mapping[str, str]) -> str:
    solver = cvc5.Solver(cvc5.TermManager())
    for name, value in {"strict-parsing": "true", **options}.items():
        solver.setOption(name, value)
    parser = cvc5.InputParser(solver)
    parser.setStringInput(cvc5.InputLanguage.SMT_LIB_2_6, script, "query")
    output = ""
    while not (command := parser.nextCommand()).isNull():
        output += command.invoke(solver, parser.getSymbolManager())
    answer = output.partition(" ")[0].strip()  # a reason follows "unknown"
    if answer not in ("sat", "unsat", "unknown"):
        raise RuntimeError(f"cvc5 says {output}")
    return answer
