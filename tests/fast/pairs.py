"""Takes the reference and the fast path through the same drawn run."""

import numpy as np
from hypothesis import strategies as st

from steplaw import fast, optim
from tests.fast.runs import (
    LAYOUTS,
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


def assert_dense_steps_agree(name, profile, fmt, data):
    param_layout, grad_layout, blocking = map(data.draw, (layouts, layouts, blockings))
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


def assert_sparse_steps_agree(profile, fmt, data):
    shapes = st.sampled_from([(5,), (4, 3), (3, 2, 2), (2, 0)])
    shape, layout, blocking = map(data.draw, (shapes, layouts, blockings))
    source, options = data.draw(sources(fmt)), data.draw(options_of("Caffe2Storm", edges=True))
    pair = Pair("Caffe2Storm", [source(shape)], layout, profile=profile, **options)
    with tiny_blocks(*blocking):
        for _ in range(2):
            listed = data.draw(st.sampled_from([(9,), (2, 3), (1,), (), (0,), (40,)]))
            index_type = data.draw(st.sampled_from([np.int32, np.int64]))
            rows = source.rng.integers(0, shape[0], listed, index_type)
            pair.call("step_sparse", [(rows, laid_out(source(listed + shape[1:]), layout))])
            pair.assert_agreement()
