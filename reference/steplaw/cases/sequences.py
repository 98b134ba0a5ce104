"""The behaviour level, in time: gaps, changes, interruptions and long runs."""

from collections.abc import Iterator
from itertools import product

from steplaw.cases.builder import PLACES, Builder, Shape, labelled
from steplaw.cases.case import Case, Configure, Idle, Operation, Resume, Save, Step
from steplaw.cases.check import BEHAVIOUR, Check

SHAPES: list[Shape] = [(5,), (5,), (2, 2)]
PAUSES: list[Operation] = [Resume(), Save()]


def _patterned(b: Builder, pattern: str) -> list[Step]:
    """A word for each step and a letter for each parameter: g a gradient, 0 zeros, - none."""
    data = {"g": b.integers, "0": b.zeros}
    return [
        b.step(data[c](shape) if c in data else None for c, shape in zip(word, SHAPES, strict=True))
        for word in pattern.split()
    ]


def missing_gradients(b: Builder) -> Iterator[Case]:
    for on in b.paths:
        yield b.dyadic_case("gaps", on, SHAPES, _patterned(b, "ggg -gg g-g gg- ggg"))
        yield b.dyadic_case("none", on, SHAPES, _patterned(b, "--- ggg --- ggg"), 1)
    for places in PLACES:
        shapes = SHAPES[:1] * len(places)
        before, after = b.steps(shapes, 2)
        gaps = b.step(None if each == "x" else b.integers(SHAPES[0]) for each in places)
        yield b.dyadic_case(places, b.richest[0], shapes, [before, gaps, after])


def zero_gradients(b: Builder) -> Iterator[Case]:
    for on in b.paths:
        yield b.dyadic_case("", on, SHAPES, _patterned(b, "g0g 0gg 000 ggg"))


def late_gradients(b: Builder) -> Iterator[Case]:
    for on in b.extremes:
        yield b.dyadic_case("last", on, SHAPES, _patterned(b, "g-- gg- ggg ggg"))
        yield b.dyadic_case("first", on, SHAPES, _patterned(b, "--g -gg ggg ggg"), 1)


def changed_options(b: Builder) -> Iterator[Case]:
    shapes = SHAPES[1:]
    for option, on in product(b.rule.options, b.extremes):
        if not option.changeable:
            continue
        name, (first, second) = option.name, option.dyadic
        plans = {"": [first, second, first]}
        if option.off is not None:
            plans["off-and-on"] = [first, option.off, first]
            plans |= {"on-later": [option.off, first]} if option.may_start_late else {}
        elif option is b.rule.rate:
            plans |= {"to-zero": [first, 0.0, second], "from-zero": [0.0, first]}
        for plan, values in plans.items():
            base = b.dyadic_options(on)
            if any(b.rule.refusal({**base, name: value}) for value in values):
                continue
            operations: list[Operation] = [*b.steps(shapes, 1)]
            for value in values[1:]:
                operations += [Configure({name: value}), *b.steps(shapes, 1)]
            operations += b.steps(shapes, 1)
            params, options = map(b.integers, shapes), {**base, name: values[0]}
            yield b.case(labelled(on, name, plan), options, params, operations, dyadic=True)
    if not b.rule.rate.changeable:
        return
    for on in b.extremes:
        others = b.dyadic_options(on, 1)
        together = Configure({o.name: others[o.name] for o in b.rule.options if o.changeable})
        first_step, *later = b.steps(shapes, 3)
        yield b.dyadic_case("before-any-step", on, shapes, [together, first_step, *later])
        yield b.dyadic_case("all-at-once", on, shapes, [first_step, together, *later])


def resume(b: Builder) -> Iterator[Case]:
    for on in b.extremes:
        steps = _patterned(b, "gg- ggg ggg")
        for at in range(3):
            yield b.dyadic_case(f"at-{at}", on, SHAPES, [*steps[:at], Resume(), *steps[at:]])
        unstarted = _patterned(b, "-gg ggg ggg")
        yield b.dyadic_case("unstarted", on, SHAPES, [unstarted[0], Resume(), *unstarted[1:]])
        if b.rule.rate.changeable:
            change = Configure({b.rule.rate.name: b.rule.rate.dyadic[1]})
            operations: list[Operation] = [steps[0], change, Resume(), *steps[1:]]
            yield b.dyadic_case("after-a-change", on, SHAPES, operations)
    # Full significands from zero, so that a state which loses its last bit shows in the result.
    shapes: list[Shape] = [(19,), (19,)]
    for on, pause in product(b.paths, PAUSES):
        if isinstance(pause, Resume) or on in b.richest:
            paused: list[Operation] = [
                each for step in b.steps(shapes, 4, b.normal) for each in (step, pause)
            ]
            label = labelled(on, f"{type(pause).__name__.lower()}-every-step")
            yield b.case(label, b.realistic_options(on), map(b.zeros, shapes), paused[:-1])
    dozen: list[Shape] = [(2,)] * 12  # as text, 10 sorts before 2
    before, after = b.steps(dozen, 2)
    yield b.dyadic_case("dozen", b.richest[0], dozen, [before, Resume(), after])
    for on in b.richest:
        small = b.steps(shapes, 3, b.scaled(b.fmt.min_exponent // 3))
        operations = [small[0], Resume(), small[1], Resume(), small[2]]
        yield b.case(
            labelled(on, "small"), b.realistic_options(on), map(b.zeros, shapes), operations
        )


def long_runs(b: Builder) -> Iterator[Case]:
    for on in b.richest:
        steps = b.steps([(2,)], 140 if on != b.richest[0] else 270, b.normal)
        yield b.case(labelled(on), b.realistic_options(on), [b.zeros((2,))], steps)


def counters(b: Builder) -> Iterator[Case]:
    """Steps on zeros leave nothing but the count, so a long run needs judging only at its end."""
    for on, idle in [*product(b.richest, (250, 995)), (b.richest[0], 65530)]:
        wait = Idle(b.step([b.zeros((2,))]).grads, idle)
        steps = b.steps([(2,)], 35 if idle == 995 else 10, b.normal)
        yield b.case(labelled(on, idle), b.realistic_options(on), [b.zeros((2,))], [wait, *steps])
        if idle == 995:
            operations: list[Operation] = [wait, *steps[:2], Resume(), *steps[2:4]]
            label = labelled(on, idle, "resumed")
            yield b.case(label, b.realistic_options(on), [b.zeros((2,))], operations)


CHECKS = (
    Check(
        BEHAVIOUR,
        "missing-gradients",
        missing_gradients,
        "conformance#missing-gradients",
        feature="missing-gradients",
    ),
    Check(BEHAVIOUR, "zero-gradients", zero_gradients, "conformance#missing-gradients"),
    Check(
        BEHAVIOUR,
        "late-gradients",
        late_gradients,
        "conformance#missing-gradients",
        feature="missing-gradients",
        tells_rules_apart=True,
    ),
    Check(
        BEHAVIOUR,
        "changed-options",
        changed_options,
        "conformance#changing-options",
        needs="configure",
        tells_rules_apart=True,
    ),
    Check(BEHAVIOUR, "resume", resume, "conformance#resuming", needs="save"),
    Check(BEHAVIOUR, "long-runs", long_runs, "conformance#long-runs", heavy=True),
)
OF_COUNTERS = Check(BEHAVIOUR, "counters", counters, "conformance#long-runs", heavy=True)
