"""Cases in the shapes that a user asks for, such as those of their model."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from steplaw.cases import products, reductions
from steplaw.cases.builder import Builder, Shape
from steplaw.cases.case import Case
from steplaw.cases.check import BEHAVIOUR, Check
from steplaw.errors import CheckError, WrongRuleError
from steplaw.rules.rule import Rule

Shapes: TypeAlias = Sequence[str | Sequence[int]]  # each as "256x512" or (256, 512)

MOST_CELLS = 1 << 24  # in all the shapes together
MOST_CELLS_OF_WHOLE_TENSORS = 1 << 22  # for a rule that cannot be judged block by block
MOST_SHAPES, MOST_DIMENSIONS = 64, 5


def shapes_of(given: Shapes) -> tuple[Shape, ...]:
    if isinstance(given, str) or any(isinstance(each, int) for each in given):
        raise CheckError(f"shape takes a list of shapes, such as [(256, 512)], not {given!r}")
    words = [each if isinstance(each, str) else "x".join(map(str, each)) for each in given]
    for word in words:
        if not re.fullmatch(r"[1-9][0-9]{0,11}(x[1-9][0-9]{0,11})*", word):
            raise CheckError(f"--shape takes sides of 1 or more, as in 256x512, not {word!r}")
    return tuple(dict.fromkeys(tuple(map(int, word.split("x"))) for word in words))


def require_taken(rule: Rule, shapes: Sequence[Shape]) -> None:
    if shapes and rule.setting_keywords:
        raise WrongRuleError(f"{rule.name} has sizes of its own, so --shape does not apply")
    for shape in shapes:
        if len(shape) not in (rule.ranks or range(MOST_DIMENSIONS + 1)):
            hints = (f"; see --choose {n}" for n, each in rule.open_choices.items() if each.ranks)
            raise WrongRuleError(f"{rule.name} takes no tensor of shape {shape}{''.join(hints)}")
    most = MOST_CELLS_OF_WHOLE_TENSORS if rule.uses.shapes else MOST_CELLS
    if len(shapes) > MOST_SHAPES or sum(map(math.prod, shapes)) > most:
        limit = f"at most {MOST_SHAPES} shapes, with {most:,} cells in all"
        raise CheckError(f"for {rule.name}, --shape takes {limit}; check a few at a time")


def given_shapes(b: Builder) -> Iterator[Case]:
    uses = b.rule.uses
    for shape in b.shapes:
        label = "x".join(map(str, shape))
        if not uses.iterates:
            yield b.dyadic_case(label, b.richest[0], [shape], b.steps([shape], 2))
        if uses.products:
            yield products.of_blocks(b, f"{label}.blocks", [shape])
        elif uses.couples_cells:
            case = reductions.of_sparse_weight(b, shape)
            yield replace(case, id=f"{case.id}.sparse")


CHECK = Check(
    BEHAVIOUR,
    "given-shapes",
    given_shapes,
    "conformance#shapes-and-sizes",
    keeps_shapes=True,
    may_take_long=True,
)
