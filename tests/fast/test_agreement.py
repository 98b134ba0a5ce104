"""The fast path gives the bits of the reference, in NumPy and compiled."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steplaw import fast, optim
from steplaw.fast.batches import Batched
from steplaw.numbers.formats import FLOAT32, FORMATS
from tests.fast.paths import on_both_paths
from tests.fast.runs import (
    LAYOUTS,
    NEWER,
    STEPS_BEFORE,
    bits,
    count_from,
    laid_out,
    options_of,
    shapes_of,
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
layouts = st.sampled_from(LAYOUTS)
blockings = st.tuples(st.sampled_from([1 << 16, 1, 2, 3, 5, 8]), st.integers(1, 3))


class Pair:
    """Both implementations, on equal parameters."""

    def __init__(self, name, start, layout, **options):
        self.params = [p.copy() for p in start], [laid_out(p, layout) for p in start]
        self.reference = getattr(optim, name)(self.params[0], **options)
        self.fast = getattr(fast, name)(self.params[1], **options)

    def call(self, method, *arguments, **keywords):
        for optimizer in (self.reference, self.fast):
            getattr(optimizer, method)(*arguments, **keywords)

    def assert_agreement(self):
        expected = snapshot(self.params[0], self.reference.state())
        assert snapshot(self.params[1], self.fast.state()) == expected


@on_both_paths(("name", "profile", "fmt"), SETTINGS, one_in=5)
@fewer_examples
@given(st.data(), layouts, layouts, blockings)
def test_dense_steps(name, profile, fmt, data, param_layout, grad_layout, blocking):
    shapes = data.draw(st.lists(shapes_of(name), min_size=1, max_size=2))
    source, options = data.draw(sources(fmt)), options_of(name, edges=True)
    start = [source(shape) for shape in shapes]
    pair = Pair(name, start, param_layout, profile=profile, **data.draw(options))
    steps_before = data.draw(STEPS_BEFORE)
    for optimizer in (pair.reference, pair.fast):
        count_from(steps_before, optimizer)

    def gradients():
        return [laid_out(source(shape), grad_layout) for shape in shapes]

    with tiny_blocks(*blocking):
        for step in range(3):
            if step == 2 and data.draw(st.booleans()):
                pair.call("configure", **data.draw(options))
            grads = [g if source.rng.random() < 0.85 else None for g in gradients()]
            before = [bits(g) for g in grads if g is not None]
            pair.call("step", grads, *[gradients()] * (name == "Storm"))
            pair.assert_agreement()
            assert [bits(g) for g in grads if g is not None] == before


@on_both_paths(("profile", "fmt"), SPARSE_SETTINGS, one_in=3)
@fewer_examples
@given(st.data(), st.sampled_from([(5,), (4, 3), (3, 2, 2), (2, 0)]), layouts, blockings)
def test_sparse_steps(profile, fmt, data, shape, layout, blocking):
    source, options = data.draw(sources(fmt)), data.draw(options_of("Caffe2Storm", edges=True))
    pair = Pair("Caffe2Storm", [source(shape)], layout, profile=profile, **options)
    with tiny_blocks(*blocking):
        for _ in range(2):
            listed = data.draw(st.sampled_from([(9,), (2, 3), (1,), (), (0,), (40,)]))
            index_type = data.draw(st.sampled_from([np.int32, np.int64]))
            rows = source.rng.integers(0, shape[0], listed, index_type)
            pair.call("step_sparse", [(rows, laid_out(source(listed + shape[1:]), layout))])
            pair.assert_agreement()


@on_both_paths(("name",), BATCHED, one_in=4)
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


@on_both_paths(("name",), NAMES, one_in=4)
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
