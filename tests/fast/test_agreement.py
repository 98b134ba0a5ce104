"""The fast path gives the bits of the reference, in NumPy and compiled."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steplaw import fast, optim
from steplaw.fast.batches import Batched
from steplaw.numbers.formats import FLOAT32, FORMATS
from tests.fast.pairs import Pair, assert_dense_steps_agree, assert_sparse_steps_agree, blockings
from tests.fast.paths import on_both_paths
from tests.fast.runs import (
    NEWER,
    bits,
    options_of,
    snapshot,
    sources,
    tiny_blocks,
)

NAMES = ["SGD", "KerasSGD", "OnnxMomentum", "Adam", "AdamW", "Adagrad", "RMSprop"]
NAMES += ["Storm", "Caffe2Storm", *NEWER]
BATCHED = [name for name in NAMES if issubclass(getattr(fast, name), Batched)]
SETTINGS = [
    pytest.param(
        name,
        profile.name,
        fmt,
        id=f"{name}-{profile.name}-{fmt.name}",
        marks=[pytest.mark.slow] if name in NEWER and fmt != FLOAT32 else [],
    )
    for name in NAMES
    for profile in getattr(optim, name).profiles
    for fmt in FORMATS.values()
]
SPARSE_SETTINGS = [
    pytest.param(profile, fmt, id=f"{profile}-{fmt.name}")
    for profile in ("caffe2", "plain")
    for fmt in FORMATS.values()
]

fewer_examples = settings(max_examples=settings().max_examples // 3)


@on_both_paths(("name", "profile", "fmt"), SETTINGS)
@fewer_examples
@given(st.data())
def test_dense_steps(name, profile, fmt, data):
    assert_dense_steps_agree(name, profile, fmt, data)


@on_both_paths(("profile", "fmt"), SPARSE_SETTINGS)
@fewer_examples
@given(st.data())
def test_sparse_steps(profile, fmt, data):
    assert_sparse_steps_agree(profile, fmt, data)


@on_both_paths(("name",), BATCHED)
@settings(max_examples=settings().max_examples // 4)
@given(st.data(), st.sampled_from([1 << 16, 24]), st.booleans())
def test_many_small_tensors_in_groups(name, data, block_cells, shares_memory):
    """They are stepped together, unless their order can matter."""
    options, other = data.draw(options_of(name)), data.draw(options_of(name))
    kinds = [data.draw(sources(FORMATS[each])) for each in ("float32", "bfloat16")]
    made = [(kinds[0], shape) for shape in [(2,), (2, 3), (), (0,), (3, 1)] * 2]
    made += [(kinds[1], (2,))] * 4
    start = [source(shape) for source, shape in made]
    steps = [[s(shape) if s.rng.random() < 0.9 else None for s, shape in made] for _ in range(3)]
    sharing = data.draw(st.sampled_from(["listed twice", "view", "as gradient"]))
    results = []
    for package in (optim, fast):
        params = [p.copy(order="F") for p in start]
        if shares_memory and sharing != "as gradient":
            params[5] = params[0] if sharing == "listed twice" else params[0][::-1]
        groups = [{"params": params[:7]}, {"params": params[7:], **other}]
        optimizer = getattr(package, name)(groups, **options)
        with tiny_blocks(block_cells, threads=1):
            for grads in map(list, steps):
                if shares_memory and sharing == "as gradient":
                    grads[5] = params[0]
                optimizer.step(grads)
        results.append(snapshot(params, optimizer.state()))
    assert results[0] == results[1]


@on_both_paths(("name",), NAMES)
@settings(max_examples=settings().max_examples // 8)
@given(st.data(), blockings)
def test_a_gradient_may_overlap_its_parameter(name, data, blocking):
    options, results = data.draw(options_of(name)), []
    for package in (optim, fast):
        memory = np.linspace(-1, 2, 12, dtype=np.float32).reshape(6, 2)
        optimizer = getattr(package, name)([memory[1:]], **options)
        with tiny_blocks(*blocking):
            for grad in (memory[:-1], memory[1:]):
                optimizer.step(*[[grad]] * (1 + (name == "Storm")))
        results.append(snapshot([memory], optimizer.state()))
    assert results[0] == results[1]


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=settings().max_examples // 8)
@given(st.data())
def test_each_resumes_what_the_other_saved(name, data):
    source = data.draw(sources(FORMATS["float32"]))
    options = data.draw(options_of(name))
    grads = [[source((2, 3))]] * (1 + (name == "Storm"))
    first = Pair(name, [source((2, 3))], "transposed", **options)
    first.call("step", *grads)
    second = Pair(name, first.params[0], "transposed", **options)
    second.fast.load(first.reference.save())
    second.reference.load(first.fast.save())
    for pair in (first, second):
        pair.call("step", *grads)
        pair.assert_agreement()
    assert bits(second.params[1][0]) == bits(first.params[0][0])
