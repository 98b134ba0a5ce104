"""Holds an iteration in a half format to the bits of some right way of writing it.

No bound can tell a coefficient that is off by 0.01 from five rounds of rounding in bfloat16. But
a subject rounds in one way, in every cell and iteration, and that way can be found.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from steplaw.bound.enclosure import ROOT_ALLOWANCE
from steplaw.bound.half_enclosure import bound_for
from steplaw.bound.step import bounded_options
from steplaw.cases.case import Case, Trace, Values
from steplaw.cases.muon import first_direction, iteration_format
from steplaw.judging.groupings import GROUPINGS, STORAGES, Form, Interval
from steplaw.judging.roundings import Outcome
from steplaw.judging.symptoms import Kind, Symptom
from steplaw.numbers.arrays import Array
from steplaw.numbers.formats import FLOAT32, FLOAT64, Format, narrowest
from steplaw.rules import muon
from steplaw.rules.rule import Rule

WRONG_ITERATION = Kind(
    "wrong-iteration",
    "the iteration is wrong: no known way to group its products gives these bits, so look at its "
    "coefficients, and at the format that --choose iteration= declares",
    "the-iteration",
    follows_wrong_values=True,
    is_shrunk=False,
)
ROUNDINGS_OF_SCALE = 3  # 0.2 itself, and its two products with x


class _Block(NamedTuple):
    """One singular value, as the cells of a square block."""

    parameter: int
    cell: int
    side: int
    start: Interval  # normalized
    rounded_start: Interval
    end: Interval  # as the parameter shows it
    stored_in: Format


@np.errstate(all="ignore")
def judge_bits(rule: Rule, case: Case, trace: Trace) -> Outcome:
    if len(case.operations) != 1 or len(trace.frames) != 2:
        return Outcome(False)
    by_format: dict[Format, list[_Block]] = {}
    for index, after in enumerate(trace.frames[1].params):
        fmt = iteration_format(rule, case.precision.arithmetic or case.format_of(index))
        if fmt.is_half:
            by_format.setdefault(fmt, []).extend(_blocks(rule, case, index, after, fmt))
    for fmt, blocks in by_format.items():
        if blocks and (block := _unexplained(blocks, fmt, case.options)):
            seen = float(trace.frames[1].params[block.parameter].flat[block.cell])
            words = f"got {seen!r}, but no grouping gives both that and the cells before it"
            return Outcome(
                True, Symptom(WRONG_ITERATION, 0, block.parameter, block.cell, words=words)
            )
    return Outcome(any(by_format.values()))


def _blocks(rule: Rule, case: Case, index: int, after: Array, fmt: Format) -> Iterator[_Block]:
    """None, unless the gradient is made of blocks and its normalized cells are known closely."""
    grad, options, own = case.steps[0].grads[index], case.options, case.format_of(index)
    if grad is None or case.params[index].values.any() or not grad.values.any():
        return
    g = grad.values.astype(float)
    side = int(np.count_nonzero(g, 1).max())
    if side > 2 or not np.array_equal(g @ g.T @ g, side**2 * g**3):
        return
    d, error, _ = first_direction(rule, options, g, case.precision.arithmetic or own)
    cells = np.flatnonzero(g)
    start, rounded_start = _normalized(Interval(d.flat[cells], error.flat[cells]), options, fmt)
    if rounded_start.radius.any():
        return
    ar = bound_for(FLOAT64)
    o = bounded_options(rule, ar, options)
    end = -after.astype(float).flat[cells] / (o.lr * muon.scale(ar, o, *g.shape)).value
    # Scaling by a power of two is exact, unless it goes by way of 0.2.
    is_exact = not o.match_rms and o.chosen["scale"] != "rms" and options["lr"] == 1
    stored_in = narrowest(fmt, own)
    slack = bound_for(FLOAT32 if is_exact else stored_in).growth(ROUNDINGS_OF_SCALE)
    for n, cell in enumerate(cells.tolist()):
        wide, narrow = (Interval(each.middle[n], each.radius[n]) for each in (start, rounded_start))
        yield _Block(
            index, cell, side, wide, narrow, Interval(end[n], slack * abs(end[n])), stored_in
        )


def _normalized(d: Interval, options: Values, fmt: Format) -> tuple[Interval, Interval]:
    """As it is, and rounded: with the cells and their norm each rounded before, or not."""
    norm = np.linalg.norm(d.middle)
    error = bound_for(FLOAT32).growth(d.middle.size + ROOT_ALLOWANCE) * norm
    divisor = Interval(norm, np.linalg.norm(d.radius) + error + options["eps"])

    def quotient(x: Interval, y: Interval) -> Interval:
        middle = x.middle / y.middle
        radius = (x.radius + abs(middle) * y.radius) / max(y.middle - y.radius, 0)
        return Interval(middle, radius)

    pairs = product((d, d.rounded(fmt)), (divisor, divisor.rounded(fmt)))
    forms = [quotient(*pair).rounded(fmt) for pair in pairs]
    spread = np.max([abs(form.middle - forms[0].middle) + form.radius for form in forms], axis=0)
    return quotient(d, divisor), Interval(forms[0].middle, spread)


def _unexplained(blocks: list[_Block], fmt: Format, options: Values) -> _Block | None:
    """If no form fits all blocks: the one that rules out the form that fits most."""
    distinct = {(each.side, each.start.middle, each.end.middle): each for each in blocks}
    # The middling cells take the most different paths, and so rule out the most.
    blocks = sorted(
        distinct.values(), key=lambda b: (b.side, abs(b.start.middle) > 0.1, -abs(b.start.middle))
    )
    coefficients, most = tuple(options[f"ns_{letter}"] for letter in "abc"), 0
    for storage, grouping in product(STORAGES, GROUPINGS):
        fitted = _fitted(
            Form(grouping, storage, fmt, coefficients), blocks, int(options["ns_steps"])
        )
        if fitted == len(blocks):
            return None
        most = max(most, fitted)
    return blocks[most]


def _fitted(form: Form, blocks: list[_Block], count: int) -> int:
    """How many of the first blocks one of its profiles fits."""
    profiles, done = form.all_profiles(), 0
    while done < len(blocks):
        batch = [each for each in blocks[done : 4 * done + 1] if each.side == blocks[done].side]
        so_far = np.logical_and.accumulate(_fit(form, profiles, batch, count), axis=1)
        if not so_far[:, -1].any():
            return done + int(so_far.sum(axis=1).max())
        profiles, done = profiles[so_far[:, -1]], done + len(batch)
    return done


def _fit(form: Form, profiles: Array, blocks: list[_Block], count: int) -> Array:
    """[profile, block]"""
    starts = [each.rounded_start if form.storage.at_start else each.start for each in blocks]
    filled = np.ones((blocks[0].side, blocks[0].side))
    start = Interval(*(np.multiply.outer(part, filled) for part in np.transpose(starts)))
    stored_in = narrowest(*(each.stored_in for each in blocks))
    middle, radius = form.iterated(profiles, start, count).rounded(stored_in, np.floor, np.ceil)
    seen, slack = np.transpose([each.end for each in blocks])
    fits = abs(middle[..., 0, 0] - seen) <= radius[..., 0, 0] + slack
    return np.broadcast_to(fits, (len(profiles), len(blocks)))
