"""Hypothesis draws the rows, the owners, and when the owners change."""

from hypothesis import strategies as st

from steplaw.catalog.regression.cases import STEP, Placement
from steplaw.numbers.formats import Format
from steplaw.oracle.case import Case, Operation, Resume, Tensor
from steplaw.oracle.cases.strategies import options, tensors
from steplaw.oracle.rule import CheckedRule


@st.composite
def placements(draw: st.DrawFn, width: int) -> Placement:
    shares: Placement = [[] for _ in range(draw(st.integers(1, 5)))]
    for coordinate in range(width):
        share = draw(st.sampled_from(shares))
        share.insert(draw(st.integers(0, len(share))), coordinate)
    return shares


@st.composite
def cases(draw: st.DrawFn, rule: CheckedRule, fmt: Format) -> Case:
    width, rows = draw(st.integers(1, 9)), draw(st.integers(1, 4))
    operations: list[Operation] = [STEP] * draw(st.integers(1, 7))
    if draw(st.booleans()):
        at = draw(st.integers(0, len(operations) - 1))
        operations.insert(at, Resume({"placement": draw(placements(width))}))
    setting = {
        "inputs": draw(tensors(fmt, (rows, width))),
        "targets": draw(tensors(fmt, (rows,))),
        "placement": draw(placements(width)),
    }
    weights = Tensor(draw(tensors(fmt, (width,))))
    id = "behaviour/search/drawn"
    return Case(draw(options(rule, fmt)), (weights,), tuple(operations), id, setting=setting)
