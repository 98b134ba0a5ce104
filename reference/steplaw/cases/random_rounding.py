"""The precision level under `update=stochastic`: enough roundings to see bias and shared bits."""

from collections.abc import Iterator

import numpy as np

from steplaw.cases import ways
from steplaw.cases.builder import Builder, labelled
from steplaw.cases.case import AddGroup, Case, Operation
from steplaw.cases.check import PRECISION, Check
from steplaw.numbers.formats import Format
from steplaw.numbers.precision import STOCHASTIC, Precision

SHARES = 2.0 ** np.arange(1, -6, -1)  # of a gap
CELLS = 4096 + 3  # with a tail
PAST_16_BITS = 2**17 + 3


def random_rounding(b: Builder) -> Iterator[Case]:
    p, g = (np.resize(each, CELLS) for each in ways.graded_cells(b, SHARES))
    for way in ways.every_way(b):
        yield b.case(way.label, way.options, [p], way.steps(b, [g], 6), about=way.about)
    # With only 8 random bits, such a move never happens.
    way, start = ways.at_one_share(b, 0.9 * 2.0**-8, 1)
    params, grads = (b.cast(np.resize(each, 8 * CELLS)) for each in ([start, -start], [-1, 1]))
    yield b.case(labelled((), "rare"), way.options, [params], way.steps(b, [grads], 1))
    # Below a power of two the gap halves, and among the subnormals it stays the same.
    way, start = ways.at_one_share(b, 0.15, 1)
    least = b.fmt.smallest_subnormal
    edges = {"power-of-two": (way, start / ways.MIDDLE)}
    edges["subnormal"] = ways.at_one_share(b, 0.3, 1, least)[0], 16 * least
    for label, (way, start) in edges.items():
        params, grads = (b.cast(np.resize(x, CELLS)) for x in ([start, start, -start], [-1, 1]))
        yield b.case(labelled((), label), way.options, [params], way.steps(b, [grads], 1))
    exact = np.resize(b.normal((61,)), PAST_16_BITS)
    at_rest = b.steps([exact.shape], 2, b.zeros)
    yield b.case(labelled((), "exact"), b.dyadic_options(()), [exact], at_rest)


def random_bits(b: Builder) -> Iterator[Case]:
    """Equal cells, each as likely to go one way as the other."""

    def case(label: str, sizes: list[int], steps: int, *first: Operation) -> Case:
        way, start = ways.at_one_share(b, 0.47, steps)
        params, grads = ([b.cast(np.full(n, each)) for n in sizes] for each in (start, -1))
        operations = [*first, *way.steps(b, grads, steps)]
        return b.case(labelled((), label), way.options, params, operations)

    yield case("tensors", [CELLS] * 3, 8)
    if b.rule.takes_groups:
        yield case("groups", [CELLS] * 2, 2, AddGroup(1, {}))
    yield case("cells", [PAST_16_BITS], 1)
    yield case("steps", [CELLS // 4, 3, 1], 120)


def _is_stochastic(precision: Precision, fmt: Format) -> bool:
    return precision.update_for(fmt) == STOCHASTIC


_CLAUSE = "precision#stochastic"
CHECKS = (
    Check(
        PRECISION,
        "random-rounding",
        random_rounding,
        _CLAUSE,
        tells_contracts_apart=True,
        applies=_is_stochastic,
        backs_contract=True,
        whole_run_tests=("bias",),
    ),
    Check(
        PRECISION,
        "random-bits",
        random_bits,
        _CLAUSE,
        applies=_is_stochastic,
        whole_run_tests=("independence",),
    ),
)
