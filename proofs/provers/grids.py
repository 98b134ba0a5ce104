"""Claims about NumPy code that rounds. Z3 decides them, and NumPy replays each counterexample.

A claim is a function of its inputs, which are unknowns (grid_numbers.py) or float64 numbers.
"""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial, reduce
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol
from unittest import mock

import numpy as np
import z3

from proofs.outcome import PROVED, Outcome, refuted, undecided
from proofs.provers.branches import Path, every_path
from proofs.provers.grid_numbers import Number, Unknowns
from proofs.provers.solver import MOSTLY_LINEAR, Term, Valuation, decide, is_valid
from steplaw.bound import allowed, enclosure, half_enclosure
from steplaw.numbers.arrays import dtype_of, format_of
from steplaw.numbers.formats import Format
from steplaw.optim import stores

SAMPLES = 1000


class Inputs(Protocol):
    def real(self, name: str) -> Any: ...

    def size(self, name: str) -> Any:
        """Any real that is not negative."""


class Witness:
    def __init__(self, values: dict[str, float]) -> None:
        self._values = values

    def real(self, name: str) -> Any:
        return np.float64(self._values[name])

    def size(self, name: str) -> Any:
        self._values[name] = abs(self._values[name])
        return self.real(name)

    def __str__(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self._values.items())


class Claim(NamedTuple):
    goal: Any
    given: Sequence[Any] = ()


def for_all(state: Callable[[Inputs], Claim]) -> Outcome:
    """That the claim holds for all real inputs, along every path through the code."""
    with _without_conversions():
        paths = [found for _, found in every_path(partial(_along, state))]
    for unknowns, hypotheses, goal in paths:
        outcome = decide(MOSTLY_LINEAR, hypotheses, goal, partial(_replay, state, unknowns))
        if outcome != PROVED:
            return outcome
    if all(is_valid(MOSTLY_LINEAR, z3.Not(z3.And(*hypotheses))) for _, hypotheses, _ in paths):
        return undecided("no numbers meet the hypotheses")
    return PROVED


def _along(state: Callable[[Inputs], Claim], path: Path) -> tuple[Unknowns, list[Term], Term]:
    unknowns = Unknowns(path)
    claim = state(unknowns)
    given = map(unknowns.truth, claim.given)
    return unknowns, [*unknowns.facts, *path.conditions, *given], unknowns.truth(claim.goal)


@np.errstate(all="ignore")
def _replay(state: Callable[[Inputs], Claim], unknowns: Unknowns, value_of: Valuation) -> Outcome:
    for witness in _candidates(unknowns, value_of):
        numbers = Witness(witness)
        claim = state(numbers)
        if all(claim.given) and not claim.goal:
            return refuted(f"at {numbers}")
    return undecided("Z3 has a counterexample, but NumPy reproduces none")


def _candidates(unknowns: Unknowns, value_of: Valuation) -> Iterator[dict[str, float]]:
    """Z3's own may rest on a gap that is no power of two, so samples follow it."""
    found = {name: value_of(term) for name, term in unknowns.named.items()}
    if all(map(z3.is_rational_value, found.values())):
        yield {name: float(value.as_fraction()) for name, value in found.items()}
    chance = random.Random(0)
    for _ in range(SAMPLES):
        yield {
            name: math.ldexp(chance.randint(-(2**12), 2**14), -chance.choice((12, 14, 14, 22, 30)))
            for name in found
        }


class _Float64(np.float64):
    def __new__(cls, x: Any) -> Any:
        return x if isinstance(x, Number) else np.float64(x)


def _as_array(x: Any, dtype: Any = None) -> Any:
    return x.astype(dtype or x.dtype) if isinstance(x, Number) else np.asarray(x, dtype)


def _as_float(x: Any) -> Any:
    return x if isinstance(x, Number) else float(x)


def _largest(first: Any, *others: Any) -> Any:
    """Python's own `max` would branch."""
    return reduce(np.fmax, (first, *others) if others else first)


def _cast(shipped: Callable[[Any, Format], Any], x: Any, fmt: Format) -> Any:
    """Widening is exact (`rounding-meets-the-standard-model`), so it need not burden a query."""
    return x.astype(dtype_of(fmt)) if fmt.holds(format_of(x.dtype)) else shipped(x, fmt)


@contextmanager
def _without_conversions() -> Iterator[None]:
    """NumPy lets an object stand in for an array everywhere but in these."""
    passing = {"float64": _Float64, "asarray": _as_array, "array": _as_array}
    with ExitStack() as stack:
        for module in (enclosure, half_enclosure, stores):
            numpy = SimpleNamespace(**vars(np) | passing)
            stack.enter_context(mock.patch.object(module, "np", numpy))
        for module in (half_enclosure, allowed):
            stack.enter_context(mock.patch.object(module, "float", _as_float, create=True))
            stack.enter_context(mock.patch.object(module, "max", _largest, create=True))
        stack.enter_context(mock.patch.object(stores, "cast", partial(_cast, stores.cast)))
        yield
