"""Special values in rates and in data give exactly the expected bits."""

import math
from itertools import product
from math import inf, nan

import pytest

from steplaw.numbers.formats import FORMATS
from tests.reference.edges import BASE, EDGES, bits_of
from tests.reference.running import OPTIMIZERS, rate_name, run


@pytest.mark.parametrize(
    ("rule", "edge"),
    [
        pytest.param(rule, edge, id=f"{rule}: {edge.why}")
        for rule in OPTIMIZERS
        for edge in EDGES[rule]
    ],
)
def test_edge(rule, edge):
    *_, end = run(rule, edge.start, edge.gradients, BASE[rule] | edge.options)
    assert bits_of(end.param) == edge.bits


@pytest.mark.parametrize("fmt", FORMATS.values(), ids=FORMATS)
@pytest.mark.parametrize("rule", ["sgd", "sgd.tape", "sgd.executorch", "sgd.keras"])
@pytest.mark.parametrize("lr", [0.0, -0.0, inf, nan])
def test_a_special_rate_on_every_mix_of_special_data(rule, fmt, lr):
    """Nothing rounds here, so the hardware's float64 is the judge for every format and profile."""
    sizes = [0.0, fmt.smallest_normal, 1.0, fmt.largest, inf]
    values = [nan, *sizes, *(-size for size in sizes)]
    start, gradient = zip(*product(values, values), strict=True)
    expected = [(p - lr * g).hex() for p, g in zip(start, gradient, strict=True)]
    for profile in OPTIMIZERS[rule].profiles:
        (end,) = run(rule, start, [gradient], {rate_name(rule): lr}, fmt, profile=profile.name)
        assert [p.hex() for p in end.param] == expected


@pytest.mark.parametrize(
    ("profile", "overflowing", "subnormal"),
    [("plain", -inf, -1), ("torch-fma", -1, -1), ("optax-jit", -1, 0)],
)
@pytest.mark.parametrize("fmt", FORMATS.values(), ids=FORMATS)
def test_profiles_part_at_both_ends_of_the_range(fmt, profile, overflowing, subnormal):
    big, tiny = fmt.largest, fmt.smallest_subnormal
    (end,) = run("sgd", [big, 0], [[big, tiny]], {"lr": 2}, fmt, profile=profile)
    assert end.param.tolist() == [overflowing * big, subnormal * 2 * tiny]


def test_amsgrad_does_not_hide_a_nan_behind_its_maximum():
    *_, end = run("adam", 1, [1, nan], BASE["adam"] | {"amsgrad": True})
    assert math.isnan(end.state["max_exp_avg_sq"])
