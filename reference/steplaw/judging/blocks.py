"""Whether a way to write Muon's iteration gives what a subject has made of some singular values."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from steplaw.bound.half_enclosure import bound_for
from steplaw.judging.groupings import GROUPINGS, STORAGES, Form, Grouping, Interval, Table
from steplaw.numbers.arrays import Array
from steplaw.numbers.formats import FLOAT32, Format, narrowest

LARGEST_SIDE = 2
ROUNDINGS_OF_SCALE = 3  # 0.2 itself, and its two products with x


class Block(NamedTuple):
    """One singular value, as the cells of a square block."""

    parameter: int
    side: int
    start: Interval  # normalized
    rounded_start: Interval
    end: Interval  # as the parameter shows it
    stored_in: Format


def forms_of(fmt: Format, table: Table, groupings: Sequence[Grouping] = GROUPINGS) -> list[Form]:
    return [Form(each, storage, fmt, table) for storage, each in product(STORAGES, groupings)]


def distinct(blocks: Iterable[Block]) -> list[Block]:
    """The middling ones come first: they take the most different paths, so they rule out most."""
    unlike = {(each.side, each.start.middle, each.end.middle): each for each in blocks}.values()
    return sorted(unlike, key=lambda b: (b.side, abs(b.start.middle) > 0.1, -abs(b.start.middle)))


def some_form_fits(forms: Iterable[Form], blocks: Iterable[Block], is_strict: bool = False) -> bool:
    """With one profile for all blocks. Unless strict, its result may be stored in any way."""
    blocks = distinct(blocks)
    return any(side_fitted(form, blocks, is_strict) == LARGEST_SIDE for form in forms)


def results(form: Form, profiles: Array, blocks: Sequence[Block]) -> Interval:
    """[profile, block], for blocks of one side."""
    starts = [each.rounded_start if form.storage.at_start else each.start for each in blocks]
    filled = np.ones((blocks[0].side, blocks[0].side))
    start = Interval(*(np.multiply.outer(part, filled) for part in np.transpose(starts)))
    shape = len(profiles), len(blocks)
    return Interval(*(np.broadcast_to(x[..., 0, 0], shape) for x in form.iterated(profiles, start)))


def side_fitted(form: Form, blocks: list[Block], is_strict: bool = False) -> int:
    """Of `distinct` blocks: the side up to which one of its profiles fits them all."""
    profiles, done = form.all_profiles(), 0
    while done < len(blocks):
        batch = [each for each in blocks[done : 4 * done + 1] if each.side == blocks[done].side]
        fits = _fit(results(form, profiles, batch), batch, is_strict)
        profiles, done = profiles[fits.all(axis=1)], done + len(batch)
        if not profiles.size:
            return batch[0].side - 1
    return LARGEST_SIDE


def _fit(found: Interval, blocks: list[Block], is_strict: bool) -> Array:
    stored_in = narrowest(*(each.stored_in for each in blocks))
    seen, slack = np.transpose([each.end for each in blocks])
    stored = [found.rounded(stored_in, np.floor, np.ceil)]
    if is_strict:
        slack = bound_for(FLOAT32).growth(ROUNDINGS_OF_SCALE) * abs(seen)
        stored = [found, found.rounded(stored_in)]
    fits: Array = np.any([abs(x.middle - seen) <= x.radius + slack for x in stored], axis=0)
    return fits
