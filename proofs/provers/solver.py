"""One way to ask Z3, whose answer depends neither on the clock nor on earlier questions."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import z3

from proofs.outcome import PROVED, Outcome, undecided

Term: TypeAlias = Any  # Z3 ships no types
Valuation: TypeAlias = Callable[[Term], Term]

# In Z3's own units of work. The hardest claim here takes about a fifth of it.
RESOURCE_LIMIT = 50_000_000

FLOATS = ("simplify", "fpa2bv", "simplify", "ackermannize_bv", "bit-blast", "aig", "sat")
REALS = ("simplify", "qfnra-nlsat")
MOSTLY_LINEAR = ("simplify", "smt")  # for reals, with many cases and few products


class Query(NamedTuple):
    formula: Term
    answer: str  # "sat", "unsat" or "unknown"


_recordings: list[list[Query]] = []


@contextmanager
def recording() -> Iterator[list[Query]]:
    """Collects every query that is made meanwhile, even if its answer was remembered."""
    _recordings.append([])
    try:
        yield _recordings[-1]
    finally:
        _recordings.pop()


def decide(
    tactics: Sequence[str],
    given: Sequence[Term],
    goal: Term,
    replay: Callable[[Valuation], Outcome],
) -> Outcome:
    """Proves the goal, or hands Z3's counterexample to `replay`, which has the last word."""
    query, solver = ask(tactics, z3.And(*given, z3.Not(goal)))
    _record(query)
    if query.answer == "unsat":
        return PROVED
    if query.answer == "unknown":
        return undecided(f"Z3 gave up: {solver.reason_unknown()}")
    model = solver.model().translate(z3.main_ctx())
    return replay(lambda term: model.eval(term, model_completion=True))


def is_valid(tactics: tuple[str, ...], formula: Term) -> bool:
    query = _negation(tactics, formula)
    _record(query)
    return query.answer == "unsat"


@cache
def _negation(tactics: tuple[str, ...], formula: Term) -> Query:
    return ask(tactics, z3.And(z3.Not(formula)))[0]


def ask(tactics: Sequence[str], formula: Term) -> tuple[Query, Any]:
    context = z3.Context()
    solver = z3.Then(*tactics, ctx=context).solver()
    solver.set(rlimit=RESOURCE_LIMIT)
    solver.add(formula.translate(context))
    return Query(formula, str(solver.check())), solver


def _record(query: Query) -> None:
    for queries in _recordings:
        queries.append(query)
