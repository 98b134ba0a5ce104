"""The behaviour level, in space: who owns which memory, and layouts, shapes and sizes."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from steplaw.cases.builder import PLACES, Builder, Shape, labelled
from steplaw.cases.case import LAYOUTS, Case, LaidOut, Step
from steplaw.cases.check import BEHAVIOUR, Check
from steplaw.cases.edges import NON_FINITE

SHAPES: list[Shape] = [(19,), (2, 3)]
_LAID_OUT: dict[str, list[Shape]] = {
    "transposed": [(4, 4), (3, 7)],
    "channels-last": [(2, 3, 2, 2)],
    "padded": [(3, 7)],
}


def gradient_untouched(b: Builder) -> Iterator[Case]:
    for on in b.combinations:
        yield b.dyadic_case("", on, SHAPES[:1], b.steps(SHAPES[:1], 2), about=on)
    # Clipping or cleaning a gradient in place shows only on such values.
    extreme = b.cast([*NON_FINITE, b.fmt.largest / 1024, b.fmt.smallest_subnormal, -0.0])
    yield b.case("extreme", b.dyadic_options(()), [b.zeros(extreme.shape)], [b.step([extreme])])


def reused_storage(b: Builder) -> Iterator[Case]:
    for on in b.paths:
        yield b.dyadic_case("", on, SHAPES, b.steps(SHAPES, 3), reuses_gradients=True)
    for on in b.extremes:
        yield b.dyadic_case("alone", on, SHAPES[:1], b.steps(SHAPES[:1], 3), reuses_gradients=True)


def layouts(b: Builder) -> Iterator[Case]:
    plain = "contiguous"
    pairs = [pair for each in LAYOUTS for pair in ((each, plain), (plain, each), (each, each))]
    if not b.rule.writes_gradients:
        pairs.append((plain, "broadcast"))
    for (of_param, of_grad), on in product(pairs, b.extremes[:2]):
        shapes = _LAID_OUT.get(of_param) or _LAID_OUT.get(of_grad) or [(19,), (3, 4)]
        steps = []
        for _ in range(2):
            values = [b.integers(shape) for shape in shapes]
            if of_grad == "broadcast":
                values = [np.broadcast_to(each[0], each.shape).copy() for each in values]
            steps.append(Step(tuple(b.gradient(each, of_grad) for each in values)))
        case = b.dyadic_case(f"p={of_param}.g={of_grad}", on, shapes, steps)
        yield replace(case, params=tuple(LaidOut(each.values, of_param) for each in case.params))


def _of_shapes(b: Builder, groups: dict[str, list[Shape]], steps: int = 2) -> Iterator[Case]:
    for (label, shapes), on in product(groups.items(), b.extremes):
        yield b.dyadic_case(label, on, shapes, b.steps(shapes, steps))


def ranks(b: Builder) -> Iterator[Case]:
    shapes: list[Shape] = [(1, 1), (3, 1), (1, 3), (2, 3, 2), (2, 1, 3, 2), (2, 2, 1, 2, 2)]
    return _of_shapes(b, {"": shapes})


def empty_tensors(b: Builder) -> Iterator[Case]:
    groups: dict[str, list[Shape]] = {"among-others": [(3,), (0,), (2, 0), (3,)], "alone": [(0,)]}
    for places in PLACES:
        groups[places] = [(0,) if each == "x" else (3,) for each in places]
    return _of_shapes(b, groups)


def scalars(b: Builder) -> Iterator[Case]:
    return _of_shapes(b, {"": [(), (2,)]})


def sizes(b: Builder) -> Iterator[Case]:
    counts = [
        *range(1, 19),
        *(2**k + d for k in range(5, 13) for d in (-1, 0, 1)),
        24,
        48,
        100,
        1000,
    ]
    small: list[Shape] = [(n,) for n in sorted(counts) if n < 70]
    larger: list[Shape] = [(n,) for n in sorted(counts) if n >= 70]
    return _of_shapes(b, {"small": small, "larger": [*larger, (33, 65)]})


def large_tensors(b: Builder) -> Iterator[Case]:
    """Past the chunk of a fused kernel, a thread's share and a 16-bit index."""
    for on in b.richest:
        shapes: list[Shape] = [(257, 256)] if on == b.richest[0] else [(2**16 + 37,)]
        yield b.dyadic_case("2^16", on, shapes, b.steps(shapes, 2))
    if not b.rule.uses.products:  # which has as many cells in accuracy/many-tiles
        shapes = [(2**20 + 37,)]
        yield b.dyadic_case("2^20", (), shapes, b.steps(shapes, 1))


def many_parameters(b: Builder) -> Iterator[Case]:
    """Past the tensors that one launch of a fused kernel takes, and an 8-bit index."""
    shapes: list[Shape] = [(1 + index % 3,) for index in range(260)]
    yield b.dyadic_case("", b.richest[0], shapes, b.steps(shapes, 2))
    # Wherever a launch ends, in one of these it ends on an empty tensor.
    for parity in (0, 1):
        shapes = [(2 * ((index + parity) % 2),) for index in range(260)]
        yield b.dyadic_case(f"empty{parity}", (), shapes, b.steps(shapes, 1))


def listed_twice(b: Builder) -> Iterator[Case]:
    if not b.rule.uses.totals:
        p, g = b.integers((3,)), b.integers((3,))
        options = b.dyadic_options(())
        yield b.case(labelled(()), options, [p, p], [b.step([g, g])], listed_twice=True)


_MEMORY, _SIZES = "conformance#memory", "conformance#shapes-and-sizes"
OF_EMPTY = Check(BEHAVIOUR, "empty-tensors", empty_tensors, _SIZES, feature="empty")
CHECKS = (
    Check(BEHAVIOUR, "gradient-untouched", gradient_untouched, _MEMORY, tells_rules_apart=True),
    Check(BEHAVIOUR, "reused-storage", reused_storage, _MEMORY),
    Check(BEHAVIOUR, "sizes", sizes, _SIZES),
    Check(BEHAVIOUR, "ranks", ranks, _SIZES),
    OF_EMPTY,
    Check(BEHAVIOUR, "layouts", layouts, "conformance#layouts", feature="strides"),
    Check(
        BEHAVIOUR, "scalars", scalars, _SIZES, advice="a tensor without dimensions is mishandled"
    ),
    Check(
        BEHAVIOUR,
        "listed-twice",
        listed_twice,
        "conformance#legal-variation",
        advice="a parameter that is listed twice is not updated twice",
    ),
    Check(BEHAVIOUR, "many-parameters", many_parameters, _SIZES, heavy=True),
    Check(BEHAVIOUR, "large-tensors", large_tensors, _SIZES, heavy=True),
)
