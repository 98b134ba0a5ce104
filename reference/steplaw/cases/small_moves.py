"""The precision level: moves below the last place, and results that cancel to show their bits."""

import struct
from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from steplaw.cases import ways
from steplaw.cases.builder import Builder, labelled
from steplaw.cases.case import AddGroup, Case, Configure, Operation, Resume, Save
from steplaw.cases.check import PRECISION, Check
from steplaw.cases.ranks import shape_for
from steplaw.cases.rehearsal import exact_run
from steplaw.numbers.arrays import Array, dtype_of
from steplaw.numbers.formats import BFLOAT16, Format
from steplaw.numbers.precision import COMPENSATED, MASTER, Precision

SHARES = 2.0 ** np.arange(0, -11, -1)  # of a gap
STEPS = 48
PAUSES = 12  # one lost remainder is less than a place, and so does not show


def small_moves(b: Builder) -> Iterator[Case]:
    p, g = ways.graded_cells(b, SHARES)
    few = [ways.gradient_way(b), *ways.decay_ways(b)]
    for way in ways.every_way(b) if b.precision else few:
        yield b.case(way.label, way.options, [p], way.steps(b, [g], STEPS), about=way.about)


def interrupted_moves(b: Builder) -> Iterator[Case]:
    """Whatever is hidden must last through all that may happen between two steps."""
    (p, g), way, rate = ways.graded_cells(b, SHARES[:6]), ways.gradient_way(b), b.rule.rate
    both, gap = b.step([g, g]), b.step([None, g])
    pauses: dict[str, Callable[[int], list[Operation]]] = {
        "gaps": lambda n: [gap],
        "zeros": lambda n: [b.step([np.zeros_like(g), g])],
        "saved": lambda n: [Save()],
        "resumed": lambda n: [Resume()],
    }
    if rate.changeable:
        rates = way.options[rate.name], way.options[rate.name] * 0.75
        pauses["changed"] = lambda n: [Configure({rate.name: rates[n % 2]})]
    for label, pause in pauses.items():
        operations = [each for n in range(PAUSES) for each in (both, both, *pause(n))]
        yield b.case(labelled((), label), way.options, [p, p], operations[:-1])
    if b.rule.takes_groups:
        step = b.step([g, g, *[None] * (PAUSES - 1)])
        grouped: list[Operation] = [AddGroup(1, {}), step, step]
        yield b.case(labelled((), "groups"), way.options, [p] * (PAUSES + 1), grouped * PAUSES)


def finest_moves(b: Builder) -> Iterator[Case]:
    """A compensation in bfloat16 stops growing by such moves, and a float32 copy does not."""
    share, steps = 0.94 * b.fmt.unit_roundoff / 4, 1600
    way, p = ways.at_one_share(b, share, steps)
    yield b.case(way.label, way.options, [b.cast([p, -p])], way.steps(b, [b.cast([1, 1])], steps))


def cancelling(b: Builder) -> Iterator[Case]:
    """The parameter ends near zero, where every bit of its moves and of what was hidden shows."""
    shape, gradients = shape_for(b.rule, (256,)), dtype_of(b.precision.grad or b.fmt)
    # The later variants have decay rates further from 1, where even float32's bound is wide.
    for (on, variant), count in product(zip(b.extremes, (2, 1), strict=False), (1, 2, 5)):
        options, start = b.realistic_options(on, variant), np.zeros(shape)
        signs = b.signs(shape)
        sizes = (b.rng.uniform(0.5, 2, shape) for _ in range(count))
        steps = [b.step([(signs * each).astype(gradients)]) for each in sizes]
        for _ in range(2):  # a decay depends on the start
            start -= exact_run(b.rule, options, start, steps)[-1].reshape(shape)
        yield b.case(labelled(on, count), options, [b.cast(start)], steps)


def coasting(b: Builder) -> Iterator[Case]:
    """A narrow state cannot shrink by a rate that is near 1, which shows once it is used again."""
    options, rate = b.realistic_options(()), b.rule.rate.name
    first, zeros, last = (b.step([b.cast(g)]) for g in (range(8, 16), [0] * 8, [1 / 64] * 8))
    wait: list[Operation] = [*[zeros] * 1000, Configure({rate: options[rate]})]
    yield b.case(labelled(()), {**options, rate: 0.0}, [b.zeros((8,))], [first, *wait, last])


def nan_payloads(b: Builder) -> Iterator[Case]:
    """Rounding by adding to the low bits carries out of a NaN whose payload is all ones."""
    options, rate = b.dyadic_options(()), b.rule.rate.name
    gradients = b.precision.grad or b.fmt
    ones, nans = b.cast(np.ones(64)), _all_ones(b.fmt, 64)
    yield b.case("p", options, [nans], [b.step([ones])])
    yield b.case("g", options, [ones], [b.step([_all_ones(gradients, 64)])])
    with_nan = {**options, rate: struct.unpack("<d", b"\xff" * 7 + b"\x7f")[0]}
    if b.rule.refusal(with_nan) is None:
        yield b.case(rate, with_nan, [ones], [b.step([ones])], about=(rate,))


def _all_ones(fmt: Format, cells: int) -> Array:
    """With both signs."""
    dtype = dtype_of(fmt)
    negative = np.iinfo(f"u{dtype.itemsize}").max
    return np.resize(np.array([negative >> 1, negative], f"u{dtype.itemsize}"), cells).view(dtype)


def _keeps_small_moves(precision: Precision, fmt: Format) -> bool:
    return precision.update_for(fmt) in (MASTER, COMPENSATED)


_KEPT = "precision#master-and-compensated"
FINEST_MOVES = Check(
    PRECISION,
    "finest-moves",
    finest_moves,
    _KEPT,
    applies=lambda precision, fmt: precision.update == MASTER and fmt is BFLOAT16,
)
CHECKS = (
    Check(
        PRECISION,
        "small-moves",
        small_moves,
        _KEPT,
        tells_contracts_apart=True,
        backs_contract=True,
        whole_run_tests=("drift", "bias"),
    ),
    Check(
        PRECISION,
        "cancelling",
        cancelling,
        "precision#compute",
        tells_contracts_apart=True,
        applies=lambda precision, fmt: fmt.is_half or bool(precision),
    ),
    Check(
        PRECISION,
        "interrupted-moves",
        interrupted_moves,
        _KEPT,
        tells_contracts_apart=True,
        applies=_keeps_small_moves,
    ),
    FINEST_MOVES,
    Check(
        PRECISION,
        "coasting",
        coasting,
        "precision#state",
        needs="configure",
        applies=lambda precision, fmt: precision.has_wide_state(fmt) and not precision.compute,
    ),
    Check(
        PRECISION,
        "nan-payloads",
        nan_payloads,
        "precision#stochastic",
        applies=lambda precision, fmt: bool(precision),
    ),
)
