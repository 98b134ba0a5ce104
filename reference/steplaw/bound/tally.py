"""Counts, cell by cell, the roundings that a sum of products can really meet.

A product with a zero factor is no term, and a factor that is a power of two rounds nothing.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from steplaw.numbers.arrays import Cells

# The depth of one factor. A product's is that of its factors, and one for each multiplication.
POWER_OF_TWO, REPRESENTABLE, NARROWED = -1, 0, 1


@dataclass(eq=False, slots=True)
class Tally:
    depth: Cells  # of the deepest product
    terms: Cells  # the products that are not zero
    least: Cells  # no such product is smaller

    @classmethod
    def of_factor(cls, depth: Cells, least: Cells, is_zero: Cells) -> "Tally":
        return cls(
            np.where(is_zero, POWER_OF_TWO, depth),
            np.where(is_zero, 0.0, 1.0),
            np.where(is_zero, np.inf, least),
        )

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            np.maximum(self.depth, other.depth),
            self.terms + other.terms,
            np.minimum(self.least, other.least),
        )

    def __mul__(self, other: "Tally") -> "Tally":
        terms = self.terms * other.terms
        is_zero = terms == 0
        return Tally(
            np.where(is_zero, POWER_OF_TWO, self.depth + other.depth + 1),
            terms,
            np.where(is_zero, np.inf, self.least * other.least),
        )

    def summed(self, **along: Any) -> "Tally":
        return Tally(
            np.max(self.depth, **along), np.sum(self.terms, **along), np.min(self.least, **along)
        )

    @property
    def roundings_in_a_product(self) -> Cells:
        return np.maximum(self.depth, 0)

    @property
    def roundings(self) -> Cells:
        """A sum of powers of two is not one, so a sum counts one more than its additions."""
        return np.where(self.terms > 1, self.depth + self.terms, self.roundings_in_a_product)

    def smallest(self, whole: Cells) -> Cells:
        """Of the products and their partial sums, given that the `whole` sum is no smaller."""
        return np.where(self.terms > 2, 0.0, np.minimum(self.least, whole))
