"""One way to ask Z3, whose answer depends neither on the clock nor on earlier questions."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias

import z3

from proofs.outcome import PROVED, Outcome, undecided

Term: TypeAlias = Any  # Z3 ships no types
Valuation: TypeAlias = Callable[[Term], Term]

# In Z3's own units of work. The hardest claim here takes about a fifth of it.
RESOURCE_LIMIT = 50_000_000

FLOATS = ("simplify", "fpa2bv", "simplify", "ackermannize_bv", "bit-blast", "aig", "sat")
REALS = ("simplify", "qfnra-nlsat")


def decide(
    tactics: Sequence[str],
    given: Sequence[Term],
    goal: Term,
    replay: Callable[[Valuation], Outcome],
) -> Outcome:
    """Proves the goal, or hands Z3's counterexample to `replay`, which has the last word."""
    context = z3.Context()
    solver = z3.Then(*tactics, ctx=context).solver()
    solver.set(rlimit=RESOURCE_LIMIT)
    solver.add(z3.And(*given, z3.Not(goal)).translate(context))
    answer = solver.check()
    if answer == z3.unsat:
        return PROVED
    if answer == z3.unknown:
        return undecided(f"Z3 gave up: {solver.reason_unknown()}")
    model = solver.model().translate(z3.main_ctx())
    return replay(lambda term: model.eval(term, model_completion=True))


@cache
def is_valid(tactics: tuple[str, ...], formula: Term) -> bool:
    return decide(tactics, [], formula, lambda _: undecided("not replayed")) == PROVED
