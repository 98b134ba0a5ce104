"""LAMB, Adafactor and Muon, whose cells depend on one another through sums."""

from functools import reduce
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steplaw import fast, optim
from steplaw.fast.adafactor import _factored_axes
from steplaw.fast.norms import matrix_product, sum_along
from steplaw.numbers.arrays import dtype_of
from steplaw.numbers.formats import FLOAT32, FORMATS
from steplaw.rules.adafactor import ADAFACTOR, factored_axes
from tests.fast.runs import LAYOUTS, Source, bits, laid_out, snapshot

every_format = pytest.mark.parametrize("fmt", FORMATS.values(), ids=FORMATS)
exhaustive = pytest.mark.slow


def ordinary(fmt=FLOAT32):
    return Source(dtype_of(fmt), "ordinary", seed=0)


def assert_agreement(name, choices, start, grads, **options):
    ends = []
    for package in (optim, fast):
        p = laid_out(start, "transposed")
        optimizer = getattr(package, name).dialect(**choices)([p], **{"lr": 0.5, **options})
        for grad in grads:
            optimizer.step([laid_out(grad, "reversed")])
        ends.append(snapshot([p], optimizer.state()))
    assert ends[0] == ends[1]


@every_format
@pytest.mark.parametrize("axis", range(3))
def test_a_sum_along_an_axis_runs_in_order_from_zero(fmt, axis):
    x = ordinary(fmt)((40, 3, 150))
    x[0], x[:, 0], x[..., 0] = -0.0, -0.0, -0.0
    wide = np.moveaxis(x, axis, 0).astype(np.float32 if fmt.is_half else x.dtype)
    expected = bits(reduce(np.add, wide, np.zeros((), wide.dtype)).astype(x.dtype))
    for layout in LAYOUTS:
        assert bits(sum_along(laid_out(x, layout), axis)) == expected


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sizes", [(256, 257, 256), (4, 16000, 4), (4, 4, 16000), (1, 9000, 1)])
def test_a_matrix_product_adds_its_terms_in_order(sizes, dtype):
    source = Source(np.dtype(dtype), "ordinary", seed=0)
    a, b = source(sizes[:2]), source(sizes[1:])
    expected = reduce(np.add, map(np.multiply.outer, a.T, b))
    for layout in ("dense", "transposed"):
        assert np.array_equal(matrix_product(laid_out(a, layout), laid_out(b, layout)), expected)


@given(st.lists(st.sampled_from([128, 17, 1, 16, 127, 200]), max_size=4).map(tuple))
def test_adafactor_factors_the_same_axes(shape):
    for kind in ADAFACTOR.open_choices["factors"].values:
        expected = factored_axes(SimpleNamespace(chosen={"factors": kind}), shape)
        assert tuple(_factored_axes(kind, shape)) == (expected or ())


@pytest.mark.parametrize(
    ("name", "choices", "shape"),
    [
        ("Adafactor", {"factors": "over-16"}, (17, 18, 2)),
        ("Adafactor", {}, (2, 3, 4, 5)),
        ("Muon", {}, (20, 3)),
        pytest.param("Adafactor", {"factors": "largest-from-128"}, (129, 2, 128), marks=exhaustive),
        pytest.param("Muon", {"iteration": "input"}, (18, 17), marks=exhaustive),
    ],
)
def test_larger_tensors(name, choices, shape):
    source = ordinary()
    assert_agreement(name, choices, source(shape), [source(shape), source(shape)])


@every_format
def test_adafactor_steps_a_tensor_without_dimensions_as_one_cell(fmt):
    p, grad = ordinary(fmt)((2, 1))
    cell = p.reshape(()).copy()
    optim.Adafactor([p], lr=0.5).step([grad])
    fast.Adafactor([cell], lr=0.5).step([grad.reshape(())])
    assert bits(cell) == bits(p)


@pytest.mark.parametrize("trust", ["always", "clamped"])
def test_lambs_ratio_at_every_pair_of_norms(trust):
    for size, grad in product([0.0, 1e-4, 1.0, 100.0, np.inf, np.nan], repeat=2):
        start, grads = np.float32([size, 0]), [np.float32([0, grad])]
        assert_agreement("Lamb", {"trust": trust}, start, grads)


@every_format
@pytest.mark.parametrize("decay", ["decoupled", "by-step-size"])
def test_adafactor_where_every_floor_wins(fmt, decay):
    source, options = ordinary(fmt), {"eps": (30.3, 7.7), "weight_decay": 0.3, "lr": 0.3}
    assert_agreement("Adafactor", {"decay": decay}, source((3, 4)), [source((3, 4))], **options)
