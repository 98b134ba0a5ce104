"""Hypothesis strategies for options, tensors and whole cases."""

import math
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

from steplaw.numbers.arrays import Array, dtype_of
from steplaw.numbers.formats import Format
from steplaw.oracle.case import Case, Configure, Gradient, Operation, Resume, Step, Tensor, Values
from steplaw.oracle.cases.builder import Builder, Shape
from steplaw.oracle.cases.ranks import reshaped_for
from steplaw.oracle.rule import CheckedRule
from steplaw.oracle.running.memory import LAYOUTS
from steplaw.rules.options import Option

_LAYOUTS = st.sampled_from(("contiguous",) * 18 + LAYOUTS)
_SHAPES = st.one_of(
    st.tuples(st.integers(1, 4)),
    st.tuples(st.integers(1, 200)),
    st.lists(st.integers(1, 6), min_size=2, max_size=4).map(tuple),
)


@cache
def option_values(option: Option) -> st.SearchStrategy[float | bool]:
    if option.is_flag:
        return st.just(True)
    if not option.is_searched:
        return st.just(option.realistic[0])
    ends = st.sampled_from((*option.dyadic, *option.realistic))
    between = st.builds(
        lambda a, b, share: a + (b - a) * share / 1000, ends, ends, st.integers(1, 999)
    )
    return ends if option.is_count else ends | between


@st.composite
def options(draw: st.DrawFn, rule: CheckedRule, fmt: Format) -> Values:
    """Ordinary options, in a combination that the rule accepts."""
    on = draw(st.sampled_from(Builder(rule, fmt, 0, "").combinations))
    return {
        o.name: draw(option_values(o)) if o.off is None or o.name in on else o.off
        for o in rule.options
    }


def special_values(fmt: Format) -> list[float]:
    finite = [0.0, 1.0, fmt.smallest_subnormal, fmt.smallest_normal, fmt.largest]
    return [*(sign * value for value in (*finite, math.inf) for sign in (1, -1)), math.nan]


@cache  # building and validating a strategy costs more than drawing from it
def _recipes(fmt: Format, special: bool) -> st.SearchStrategy[object]:
    spread = min(20, fmt.max_exponent // 4)
    planted = st.sampled_from(special_values(fmt) if special else [0.0])
    return st.tuples(
        st.integers(0, 2**16 - 1),
        st.just(0) | st.integers(-spread, spread),
        st.sampled_from([1] * 7 + [0]),
        st.lists(st.tuples(st.integers(0, 2**12 - 1), planted), max_size=2),
    )


def _tensor(fmt: Format, shape: Shape, recipe: Any) -> Array:
    seed, exponent, factor, planted = recipe
    noise = np.random.default_rng(seed).standard_normal(shape)
    values = np.array(np.ldexp(noise, exponent) * factor)
    for position, value in planted if values.size else ():
        values.flat[position % values.size] = value
    return values.astype(dtype_of(fmt))


def tensors(fmt: Format, shape: Shape, special: bool = False) -> st.SearchStrategy[Array]:
    """Cells of one drawn size, with a few zeros or, if `special`, any special values."""
    return _recipes(fmt, special).map(partial(_tensor, fmt, shape))


def cases(rule: CheckedRule, fmt: Format) -> st.SearchStrategy[Case]:
    return (rule.strategy or _cellwise_cases)(rule, fmt)


@st.composite
def _cellwise_cases(draw: st.DrawFn, rule: CheckedRule, fmt: Format) -> Case:
    def sometimes(one_in: int) -> bool:
        return draw(st.integers(1, one_in)) == one_in

    # Each case uses few of these, so that a subject which lacks one still gets most cases.
    special, laid_out, gaps, changes, resumes = (sometimes(4) for _ in range(5))
    layouts = _LAYOUTS if laid_out else st.just("contiguous")
    shapes = [draw(_SHAPES) for _ in range(draw(st.integers(1, 3)))]

    def gradient(shape: Shape) -> Gradient | None:
        if gaps and sometimes(3):
            return None
        grad = Gradient(draw(tensors(fmt, shape, special)), draw(layouts))
        return (
            replace(grad, previous=draw(tensors(fmt, shape))) if rule.takes_two_gradients else grad
        )

    start = draw(options(rule, fmt))
    changeable = [o for o in rule.options if o.changeable and start[o.name] != o.off]
    operations: list[Operation] = []
    for _ in range(draw(st.integers(1, 6))):
        if changes and changeable and sometimes(2):
            option = draw(st.sampled_from(changeable))
            operations.append(Configure({option.name: draw(option_values(option))}))
        if resumes and sometimes(2):
            operations.append(Resume())
        operations.append(Step(tuple(map(gradient, shapes))))
    params = tuple(Tensor(draw(tensors(fmt, shape, special)), draw(layouts)) for shape in shapes)
    id = "behaviour/search/drawn"
    case = Case(start, params, tuple(operations), id, reuses_gradients=sometimes(3))
    return reshaped_for(rule, case, prefers_matrices=False)
