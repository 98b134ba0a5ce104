"""The behaviour level, around a step: another instance, a caller who writes, and snapshots."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from steplaw.cases.builder import Builder, Shape, labelled
from steplaw.cases.case import Case, Operation, Resume, Step
from steplaw.cases.check import BEHAVIOUR, Check

SHAPES: list[Shape] = [(5,), (2, 3)]
CLAMPED = 4200  # cells


def two_instances(b: Builder) -> Iterator[Case]:
    for on in b.extremes:
        other = b.dyadic_options(on, 1)
        yield b.dyadic_case("", on, SHAPES, b.steps(SHAPES, 3), neighbour=other)


def overwritten_parameters(b: Builder) -> Iterator[Case]:
    """The new values are the larger ones, so that no rounding of the old ones can matter."""

    def overwriting(step: Step) -> Step:
        grads = (
            grad and replace(grad, onto=b.cast(16 * b.integers(grad.values.shape)))
            for grad in step.grads
        )
        return Step(tuple(grads))

    for on in b.extremes:
        first, second, third = b.steps(SHAPES, 3)
        yield b.dyadic_case("in-mid-run", on, SHAPES, [first, overwriting(second), third])
        yield b.dyadic_case("at-once", on, SHAPES, [overwriting(first), second])
    # Zeros stay as they are, so the caller changes no cell but one, as a clamp may.
    for cell in (CLAMPED // 2 + 1, CLAMPED - 1):
        shapes: list[Shape] = [(CLAMPED,)]
        [still], onto = b.steps(shapes, 1, b.zeros), b.zeros(shapes[0])
        onto[cell] = 16
        moving = Step((replace(b.gradient(b.integers(shapes[0])), onto=onto),))
        options = b.dyadic_options(())
        yield b.case(labelled((), "cell", cell), options, map(b.zeros, shapes), [still, moving])


def _resumed(resume: Resume, b: Builder) -> Iterator[Case]:
    for on in b.richest:
        first, *later = b.steps(SHAPES, 3)
        operations: list[Operation] = [first, resume, *later]
        yield b.dyadic_case("", on, SHAPES, operations)


_CLAUSE = "conformance#around-a-step"
OF_TWO_INSTANCES = Check(BEHAVIOUR, "two-instances", two_instances, _CLAUSE, needs="instances")
OF_WRITES = Check(BEHAVIOUR, "overwritten-parameters", overwritten_parameters, _CLAUSE)
CHECKS = (
    OF_TWO_INSTANCES,
    OF_WRITES,
    Check(
        BEHAVIOUR,
        "live-snapshot",
        partial(_resumed, Resume(meanwhile="saver")),
        _CLAUSE,
        advice="a later step changes what save has returned, so a caller must copy it at once",
        needs="save",
    ),
    Check(
        BEHAVIOUR,
        "load-keeps-snapshot",
        partial(_resumed, Resume(meanwhile="loader")),
        _CLAUSE,
        advice="a step changes what load was given, so a snapshot can be loaded only once",
        needs="save",
    ),
)
