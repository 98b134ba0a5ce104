"""Cases that tell one formula from another. They serve the search for a cause, never a verdict.

Every option is large enough to matter, and no two numbers are related, so no two formulas agree
by chance.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from steplaw.cases import regression
from steplaw.cases.builder import Builder, Shape, Switches, labelled
from steplaw.cases.case import Case, Configure, Operation, Values
from steplaw.cases.check import BEHAVIOUR, Check
from steplaw.cases.formats import cast
from steplaw.numbers.arrays import Array, format_of
from steplaw.numbers.formats import Format

STEPS = 4
ONE_TENSOR: list[Shape] = [(69,)]  # whole vectors and a tail, which a kernel may treat apart
TWO_TENSORS: list[Shape] = [(3,), (3, 2)]


def probes(b: Builder, on: Switches = ()) -> Iterator[Case]:
    if b.rule.setting_keywords:
        yield from regression.probes(b, on, _unrelated_options(b, on))
        return

    def case(label: str, options: Values, shapes: list[Shape], run: list[Operation]) -> Case:
        about = on if len(on) == 1 else ()  # of several, a subject gets those that it has
        return b.case(labelled(on, label), options, map(b.moderate, shapes), run, about=about)

    def steps(shapes: list[Shape], count: int) -> list[Operation]:
        return list(b.steps(shapes, count + b.rule.uses.warm_up, b.moderate))

    yield case("one", _unrelated_options(b, on), ONE_TENSOR, steps(ONE_TENSOR, STEPS))
    yield case("two", _unrelated_options(b, on, 1), TWO_TENSORS, steps(TWO_TENSORS, STEPS - 1))
    if on not in b.extremes:
        return
    yield case("realistic", b.realistic_options(on), ONE_TENSOR, steps(ONE_TENSOR, STEPS - 1))
    gap = b.step([None, b.moderate(TWO_TENSORS[1])])
    gaps = [gap, *steps(TWO_TENSORS, 1), gap, *b.steps(TWO_TENSORS, 1, b.moderate)]
    yield case("gaps", _unrelated_options(b, on), TWO_TENSORS, gaps)
    others = _unrelated_options(b, on)
    change = Configure({o.name: others[o.name] for o in b.rule.options if o.changeable})
    changing = [*steps(TWO_TENSORS, 1), change, *b.steps(TWO_TENSORS, 2, b.moderate)]
    yield case("change", _unrelated_options(b, on), TWO_TENSORS, changing)


def _unrelated_options(b: Builder, on: Switches, variant: int = 0) -> Values:
    options = dict(b.dyadic_options(on, variant))
    for option in b.rule.options:
        if not option.is_searched:
            options[option.name] = option.realistic[0]
        elif not (option.is_flag or option.is_count or options[option.name] == option.off):
            first, second = option.dyadic[:2]
            options[option.name] = round(first + (second - first) * b.rng.uniform(0.1, 0.9), 3)
    return options


def redrawn(case: Case, rng: np.random.Generator) -> Case:
    """With other numbers of the same signs and about the same sizes."""

    @np.errstate(all="ignore")
    def jittered(values: Array) -> Array:
        # A gradient that is broadcast must keep its rows alike.
        factors = rng.uniform(0.7, 1, values.shape[1:] if values.ndim > 1 else values.shape)
        return cast(np.asarray(values.astype(np.float64) * factors), format_of(values.dtype))

    if any(grad.layout == "broadcast" and grad.values.ndim == 1 for grad in case.gradients()):
        return case
    return replace(case.with_tensors(lambda _, values: jittered(values)), dyadic=False)


def restarting(case: Case) -> Case:
    """A caller puts the first values back before each step, so no step hides the next."""
    return case.with_gradients(
        lambda step: (
            grad and replace(grad, onto=param.values)
            for grad, param in zip(step.grads, case.params, strict=False)
        )
    )


def in_format(case: Case, fmt: Format) -> Case:
    """What a contract says of storing is about the format that the case had."""
    setting = {n: cast(x, fmt) if isinstance(x, np.ndarray) else x for n, x in case.setting.items()}
    state = None if case.precision.state is case.fmt else case.precision.state
    precision = replace(case.precision, update=None, grad=None, state=state)
    recast = case.with_tensors(lambda _, values: cast(values, fmt))
    return replace(recast, setting=setting, precision=precision)


CHECK = Check(BEHAVIOUR, "probes", probes, "the-update", is_ordinary=True)
