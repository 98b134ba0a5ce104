"""Looks for a mistaken iteration that gives a subject's very bits.

The search is a heuristic, so it can miss a mistake. What it finds is checked on every cell.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np

from steplaw.judging.blocks import Block, distinct, forms_of, results, some_form_fits
from steplaw.judging.groupings import CELLWISE_SQUARES, GROUPINGS, STORAGES, Form, Table
from steplaw.numbers import grid
from steplaw.numbers.arrays import Array, Cells
from steplaw.numbers.formats import BFLOAT16, FLOAT32, Format

ALL_ROUNDED, NONE_ROUNDED = STORAGES[:2]
USUAL = 2  # the first groupings, which libraries fuse in many ways
COEFFICIENT_SWITCHES = 0b111  # the bits of a profile that round a, b and c
MOST_PLACES, MOST_PROFILES = 3, 10
MISTYPED_DIGIT = 0.01
FEWEST_TELLING = 6  # cells that a mistake changes; one free value could fit fewer by chance
POINTS, ZOOM = 65, 8


class Place(NamedTuple):
    """A coefficient, in one iteration or in all."""

    table: Table
    rows: range
    column: int

    @property
    def right(self) -> float:
        return float(self.table[self.rows[0]][self.column])

    def holding(self, value: Cells) -> Table:
        return [
            [value if n in self.rows and k == self.column else x for k, x in enumerate(row)]
            for n, row in enumerate(self.table)
        ]

    def in_words(self, value: float) -> str:
        where = "" if len(self.rows) == len(self.table) else f" in iteration {self.rows[0] + 1}"
        name = "abc"[self.column]
        return (
            f"its bits are those of a coefficient {name} near {value:g}{where}, not {self.right:g}"
        )


Guess: TypeAlias = tuple[Form, int, Place, float]  # with a profile, and the value in that place


def mistake_in_products(blocks: list[Block], fmt: Format, table: Table) -> str | None:
    """Where a right form fits the single cells, and none the larger blocks."""
    if some_form_fits(forms_of(fmt, table, CELLWISE_SQUARES), blocks, is_strict=True):
        return "its bits are those of a Gram matrix that is squared cell by cell"
    return None


def mistake_in_cells(blocks: list[Block], fmt: Format, table: Table) -> str | None:
    """Where no right form fits even the single cells."""
    cells = [each for each in distinct(blocks) if each.side == 1]
    if not table:
        return None
    narrower = [x for x in forms_of(BFLOAT16, table) if x.storage is ALL_ROUNDED]
    if fmt is not BFLOAT16 and some_form_fits(narrower, cells, is_strict=True):
        return f"its bits are those of an iteration in bfloat16, where {fmt.name} is declared"
    other = _likeliest_length(cells, fmt, table)
    if len(other) != len(table) and some_form_fits(forms_of(fmt, other), cells, is_strict=True):
        iterations = "iterations" if len(other) > 1 else "iteration"
        return f"its bits are those of {len(other)} {iterations}, not {len(table)}"
    for form, profile, place, value in _mistyped(cells, fmt, table):
        pair = (replace(form, table=each) for each in (table, place.holding(value)))
        right, wrong = (results(each, np.array([profile]), cells).middle for each in pair)
        if np.count_nonzero(right != wrong) < FEWEST_TELLING:
            continue
        for digits in range(1, 9):
            mistyped = replace(form, table=place.holding(round(value, digits)))
            if some_form_fits([mistyped], cells, is_strict=True):
                return place.in_words(round(value, digits))
    return None


def _likeliest_length(cells: list[Block], fmt: Format, table: Table) -> Table:
    """The table, cut short or with its last row repeated, that comes nearest without rounding."""

    def miss(rows: Table) -> float:
        return _least_miss(_unrounded(fmt, rows), np.array([0]), cells)

    doubled = [*table, *[table[-1]] * len(table)]
    return min((doubled[:length] for length in range(1, len(doubled) + 1)), key=miss)


def _mistyped(cells: list[Block], fmt: Format, table: Table) -> Iterator[Guess]:
    """Guesses. A value is first estimated without rounding, and then sought under each form."""
    every = range(len(table))
    spans = [every] if len(set(map(tuple, table))) == 1 else [range(n, n + 1) for n in every]
    places = [Place(table, rows, column) for rows in spans for column in range(3)]
    wide, unrounded = _unrounded(fmt, table), [0]
    estimates = sorted(
        (*_best(partial(_misses, wide, unrounded, x, cells), x.right, abs(x.right) / 2), n)
        for n, x in enumerate(places)
    )
    guesses = [(places[n], value) for _, value, n in estimates[:MOST_PLACES]]
    yield from ((wide, 0, place, value) for place, value in guesses)
    likeliest, estimate = guesses[0]
    forms = _likely_forms(fmt, likeliest.holding(estimate), cells)
    for (place, value), form in product(guesses, forms):
        for _ in range(2):  # a better value finds better profiles
            profile, value = _nearest_pair(form, place, value, cells[::2])
            misses = partial(_misses, form, [profile], place, cells)
            miss, value = _best(misses, value, fmt.unit_roundoff * abs(value) / 2)
            if miss < FLOAT32.unit_roundoff**0.5:
                is_rounded = profile >> place.column & 1
                yield form, profile, place, float(grid.rounded(value, fmt)) if is_rounded else value


def _likely_forms(fmt: Format, table: Table, cells: list[Block]) -> list[Form]:
    """The usual ones, and the nearest of the others."""

    def miss(form: Form) -> float:
        return _least_miss(form, _unfused(form), cells)

    forms = [Form(each, ALL_ROUNDED, fmt, table) for each in GROUPINGS]
    return [*forms[:USUAL], min(forms[USUAL:], key=miss)]


def _unrounded(fmt: Format, table: Table) -> Form:
    """Under the profile 0, it rounds nothing to the half format."""
    return Form(GROUPINGS[0], NONE_ROUNDED, fmt, table)


def _least_miss(form: Form, profiles: Array, cells: list[Block]) -> float:
    return float(_miss(results(form, profiles, cells).middle, cells).min())


def _unfused(form: Form) -> Array:
    """The profiles that round each operation, and the coefficients or not."""
    return form.all_profiles()[[-1, -1 - COEFFICIENT_SWITCHES]]


def _nearest_pair(form: Form, place: Place, value: float, cells: list[Block]) -> tuple[int, float]:
    """A profile and a value near this one, which are sought together."""
    every, held = form.all_profiles(), replace(form, table=place.holding(value))
    nearest = every[np.argsort(_miss(results(held, every, cells).middle, cells))[:MOST_PROFILES]]
    profiles = np.concatenate([_unfused(form), nearest])
    digits = round((value - place.right) / MISTYPED_DIGIT) + np.arange(-4, 5)
    around = value * (1 + 3 * form.fmt.unit_roundoff * np.linspace(-1, 1, POINTS))
    values = np.concatenate([place.right + MISTYPED_DIGIT * digits, around])
    best = int(np.argmin(_misses(form, profiles.tolist(), place, cells, values)))
    return int(profiles[best // len(values)]), float(values[best % len(values)])


def _misses(
    form: Form, profiles: list[int], place: Place, cells: list[Block], values: Array
) -> Array:
    """For each profile in turn, of each value."""
    varied = place.holding(np.tile(values, len(profiles)).reshape(-1, 1, 1, 1))
    found = results(replace(form, table=varied), np.repeat(profiles, len(values)), cells)
    return _miss(found.middle, cells)


def _miss(found: Array, cells: list[Block]) -> Array:
    """The root makes a cell that is met exactly count for more than several that are near."""
    seen = np.array([each.end.middle for each in cells])
    return np.asarray(np.mean(np.sqrt(np.fmin(abs(found / seen - 1), 1)), axis=-1))


def _best(misses: Callable[[Array], Array], value: float, reach: float) -> tuple[float, float]:
    """The least miss and its value, on ever finer grids."""
    least = np.inf
    while reach > POINTS * FLOAT32.unit_roundoff * abs(value) / ZOOM > 0:
        values = value + np.linspace(-reach, reach, POINTS)
        found = misses(values)
        [best] = np.nonzero(found == found.min())
        least, value, reach = found.min(), values[best[len(best) // 2]], reach / ZOOM
    return float(least), float(value)
