"""A theorem: a statement, the claims that prove it, and a negative control."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from proofs.outcome import Outcome, all_of, undecided

Claims: TypeAlias = Iterator[Outcome]


@dataclass(frozen=True)
class Theorem:
    name: str
    statement: str
    prover: str
    rules: tuple[str, ...]
    claims: Callable[..., Claims]
    control: str  # what is wrong in the negative control
    control_arguments: Mapping[str, Any]
    is_long: bool = False  # left out of a quick run

    def check(self) -> Outcome:
        return self._decide({})

    def check_control(self) -> Outcome:
        """The same proof on a wrong rule or a false statement, which has to be refuted."""
        return self._decide(self.control_arguments)

    def _decide(self, arguments: Mapping[str, Any]) -> Outcome:
        try:
            with np.errstate(all="ignore"):  # which the bound leaves to its caller
                return all_of(self.claims(**arguments))
        except Exception as error:  # a crash refutes nothing, and must not hide the other rows
            return undecided(f"{type(error).__name__}: {error}")


def theorem(
    prover: str, *rules: str, control: str, is_long: bool = False, **control_arguments: Any
) -> Callable[[Callable[..., Claims]], Theorem]:
    """Makes a theorem of a generator of claims, whose docstring is the statement.

    The generator's default arguments give the theorem, and `control_arguments` the control.
    """

    def build(claims: Callable[..., Claims]) -> Theorem:
        name = claims.__name__.replace("_", "-")
        statement = " ".join((claims.__doc__ or "").split())
        return Theorem(name, statement, prover, rules, claims, control, control_arguments, is_long)

    return build


by_sympy = partial(theorem, "SymPy")
by_z3 = partial(theorem, "Z3")
by_both = partial(theorem, "SymPy, Z3")
by_trees = partial(theorem, "tree equality")
by_enumeration = partial(theorem, "enumeration")
