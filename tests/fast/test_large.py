"""Real block sizes and real threads, on tensors too large for the reference to follow whole."""

import copy
import pickle
import sys
import tracemalloc

import numpy as np
import pytest

from steplaw import fast, optim
from steplaw.fast.cutting import BLOCK_CELLS, BLOCKS_PER_THREAD
from steplaw.numbers.arrays import dtype_of
from steplaw.numbers.formats import FORMATS
from tests.fast.paths import on_both_paths
from tests.fast.runs import GUARD, LAYOUTS, bits, laid_out

pytestmark = on_both_paths()

TWO_THREADS = 2 * BLOCKS_PER_THREAD * BLOCK_CELLS
SGD = {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.01}
MB = 10**6


@pytest.fixture(autouse=True)
def four_threads():
    fast.set_threads(4)
    yield
    fast.set_threads(None)


def cells(shape, seed=0, dtype=np.float32):
    return (np.random.default_rng(seed).random(shape, np.float32) - 0.5).astype(dtype)


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(TWO_THREADS + 3,), (17, BLOCK_CELLS + 1), (1031, 3, 347)])
def test_every_cell_is_stepped_once_whatever_the_strides(shape, layout):
    start, g = cells(shape), cells(shape, seed=1)
    p = laid_out(start, layout)
    optimizer = fast.SGD([p], lr=0.1, momentum=0.9)
    optimizer.step([g])
    optimizer.step([laid_out(g, "transposed")])
    assert np.array_equal(p, start - 0.1 * g - 0.1 * (0.9 * g + g))
    if layout == "every other":
        assert (p.base[..., 1] == GUARD).all()


@pytest.mark.parametrize(
    ("name", "options"),
    [("SGD", SGD), ("AdamW", {"amsgrad": True})]
    + [(name, {"weight_decay": 0.1}) for name in ("Lion", "NAdam", "RAdam", "Adamax", "Adadelta")],
)
def test_threads_give_the_references_bits_at_block_boundaries(name, options):
    size = TWO_THREADS + 5
    edges = (np.arange(0, size, BLOCK_CELLS)[:, None] + [-1, 0]).reshape(-1)
    p, g = cells(size), cells(size, seed=1)
    sample = p[edges]
    whole = getattr(fast, name)([p], profile="torch-fma", **options)
    reference = getattr(optim, name)([sample], profile="torch-fma", **options)
    for _ in range(2):
        whole.step([g])
        reference.step([g[edges]])
    assert bits(p[edges]) == bits(sample)


@pytest.mark.parametrize("fmt", FORMATS.values(), ids=FORMATS)
def test_squares_are_summed_left_to_right_in_float32_or_wider(fmt):
    """After a 1, squares below half a last place are all lost. Any other order keeps some."""
    small = fmt.unit_roundoff**0.5 * 0.9
    g = np.full(BLOCK_CELLS + 99, small).astype(dtype_of(fmt))
    g[0] = 1
    optimizer = fast.Caffe2Storm([np.zeros_like(g)], lr=-1, grad_sq_init=0)
    optimizer.step([g])
    kept = pytest.approx(1 + g.size * small**2, rel=0.02) if fmt.is_half else 1
    assert float(optimizer.state()[0]["grad_sq_sum"]) == kept


@pytest.mark.parametrize(
    ("name", "options", "dtype"),
    [
        ("SGD", SGD | {"profile": "torch-fma"}, np.float32),
        ("SGD", {"lr": 0.1, "profile": "torch-fma"}, np.float64),
        ("AdamW", {}, np.float32),
        ("Caffe2Storm", {"lr": -0.1}, np.float32),
    ],
)
def test_memory_beyond_the_tensors_is_a_few_blocks(name, options, dtype):
    p = np.full(40 * MB // np.dtype(dtype).itemsize, 0.3, dtype)
    g = np.full_like(p, 0.7)
    optimizer = getattr(fast, name)([p], **options)
    peak = peak_bytes(lambda: optimizer.step([g]))
    assert peak - sum(each.nbytes for each in optimizer.state()[0].values()) < 32 * MB


def test_a_sparse_step_copies_nothing_of_the_size_of_the_table():
    table = np.zeros((1 << 19, 16), np.float32)[:, ::2]
    optimizer = fast.Caffe2Storm([table], lr=-0.1)
    sparse = [(np.array([5, 9, 5] * 50), cells((150, 8)))]
    optimizer.step_sparse(sparse)
    assert peak_bytes(lambda: optimizer.step_sparse(sparse)) < table.nbytes / 100
    assert np.flatnonzero(table.any(axis=1)).tolist() == [5, 9]


@pytest.mark.parametrize("name", ["SGD", "AdamW", "NAdam", "TapeSGD"])
def test_small_tensors_take_no_python_call_each(name):
    def calls(count):
        optimizer = getattr(fast, name)([cells(10) for _ in range(count)], lr=0.1)
        grads, events = [cells(10) for _ in range(count)], []
        optimizer.step(grads)
        optimizer.step(grads)
        sys.setprofile(lambda frame, event, _: events.append((event, frame.f_code.co_name)))
        try:
            optimizer.step(grads)
        finally:
            sys.setprofile(None)
        return sum(event == "call" and name != "<genexpr>" for event, name in events)

    assert calls(400) - calls(100) < 100


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_goes_on_as_the_original_does(duplicate):
    p, g = cells(9), cells(9, seed=1)
    optimizer = fast.SGD([p], profile="torch-fma", **SGD)
    optimizer.step([g])
    p_copy, optimizer_copy = duplicate((p, optimizer))
    for each in (optimizer, optimizer_copy):
        each.step([g])
    assert bits(p_copy) == bits(p)


@pytest.mark.parametrize("bad", [np.ones(4, np.float32), np.ones(3), "ones"])
def test_a_bad_gradient_is_refused_before_any_tensor_changes(bad):
    params = [cells(3) for _ in range(5)]
    optimizer = fast.Adam(params)
    with pytest.raises(ValueError, match="gradient 4"):
        optimizer.step([np.ones(3, np.float32) for _ in range(4)] + [bad])
    assert all(bits(p) == bits(cells(3)) for p in params)
    assert optimizer.state() == [{"step": 0}] * 5


@pytest.mark.parametrize("count", [0, -1, 1.5])
def test_a_bad_thread_count_is_refused(count):
    with pytest.raises(ValueError, match="number of threads"):
        fast.set_threads(count)
