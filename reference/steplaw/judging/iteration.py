"""Judges an iteration in a half format by its bits.

No bound can tell a coefficient that is off by 0.01 from five rounds of rounding in bfloat16. But
a subject rounds in one way, in every cell and iteration, and that way can often be found. If no
right way gives its bits and a mistaken one does, it fails. If neither does, nothing is known.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from steplaw.bound.enclosure import ROOT_ALLOWANCE
from steplaw.bound.half_enclosure import bound_for
from steplaw.bound.step import bounded_options
from steplaw.cases.case import Case, Trace, Values
from steplaw.cases.muon import first_direction, iteration_format
from steplaw.judging.blocks import (
    LARGEST_SIDE,
    ROUNDINGS_OF_SCALE,
    Block,
    distinct,
    forms_of,
    side_fitted,
)
from steplaw.judging.groupings import Interval, Table
from steplaw.judging.mistakes import mistake_in_cells, mistake_in_products
from steplaw.judging.roundings import Outcome
from steplaw.judging.symptoms import Kind, Symptom
from steplaw.numbers.arrays import Array
from steplaw.numbers.formats import FLOAT32, FLOAT64, Format, narrowest
from steplaw.rules import muon
from steplaw.rules.rule import Rule

WRONG_ITERATION = Kind(
    "wrong-iteration",
    "the iteration is wrong: a mistaken one gives its very bits, and no right one known here does",
    "the-iteration",
    follows_wrong_values=True,
    is_shrunk=False,
)


@np.errstate(all="ignore")
def judge_bits(rule: Rule, case: Case, trace: Trace) -> Outcome:
    if len(case.operations) != 1 or len(trace.frames) != 2:
        return Outcome(False)
    by_format: dict[Format, list[Block]] = {}
    for index, after in enumerate(trace.frames[1].params):
        fmt = iteration_format(rule, case.precision.arithmetic or case.format_of(index))
        if fmt.is_half:
            by_format.setdefault(fmt, []).extend(_blocks(rule, case, index, after, fmt))
    table, is_undecided = _table(rule, case.options), False
    for fmt, blocks in by_format.items():
        if (side := _side_explained(distinct(blocks), fmt, table)) < LARGEST_SIDE:
            search = mistake_in_products if side else mistake_in_cells
            if words := search(blocks, fmt, table):
                return Outcome(True, Symptom(WRONG_ITERATION, 0, blocks[0].parameter, words=words))
            is_undecided = True
    return Outcome(any(by_format.values()) and not is_undecided, None, is_undecided)


def _side_explained(blocks: list[Block], fmt: Format, table: Table) -> int:
    """The side up to which some right form fits all blocks."""
    best = 0
    for form in forms_of(fmt, table):
        if (best := max(best, side_fitted(form, blocks))) == LARGEST_SIDE:
            break
    return best


def _table(rule: Rule, options: Values) -> Table:
    if rule.chosen["coefficients"] != "options":
        return muon.table_of(rule.chosen["coefficients"])
    return [tuple(options[f"ns_{letter}"] for letter in "abc")] * int(options["ns_steps"])


def _blocks(rule: Rule, case: Case, index: int, after: Array, fmt: Format) -> Iterator[Block]:
    """None, unless the gradient is made of blocks and its normalized cells are known closely."""
    grad, options, own = case.steps[0].grads[index], case.options, case.format_of(index)
    if grad is None or case.params[index].values.any() or not grad.values.any():
        return
    g = grad.values.astype(float)
    side = int(np.count_nonzero(g, 1).max())
    if side > LARGEST_SIDE or not np.array_equal(g @ g.T @ g, side**2 * g**3):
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
    for n in range(len(cells)):
        wide, narrow = (Interval(each.middle[n], each.radius[n]) for each in (start, rounded_start))
        yield Block(index, side, wide, narrow, Interval(end[n], slack * abs(end[n])), stored_in)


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
