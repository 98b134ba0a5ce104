"""The fast path gives the bits of the reference, in the gradients too."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steplaw import fast, optim
from steplaw.numbers.formats import FORMATS
from tests.fast.runs import (
    EDGES,
    FLAG,
    FRACTION,
    LAYOUTS,
    OPTIONAL,
    SHAPES,
    bits,
    laid_out,
    snapshot,
    sources,
    tiny_blocks,
)
from tests.upstreams.support import f32, read_only

RATE = FRACTION | FRACTION | st.sampled_from(EDGES)
SIGNED_RATE = RATE | RATE.map(lambda lr: -lr)
OPTIONS = {
    "TapeSGD": {"lr": RATE},
    "AutodiffSGD": {"lr": SIGNED_RATE},
    "ExecuTorchSGD": {"lr": SIGNED_RATE, "nesterov": FLAG}
    | dict.fromkeys(("momentum", "dampening", "weight_decay"), OPTIONAL),
}
PROFILES = [(name, profile.name) for name in OPTIONS for profile in getattr(optim, name).profiles]

every_package = pytest.mark.parametrize("package", [optim, fast], ids=["optim", "fast"])


@pytest.mark.parametrize("fmt", FORMATS.values(), ids=FORMATS)
@pytest.mark.parametrize(("name", "profile"), PROFILES)
@given(st.data(), SHAPES, st.sampled_from(LAYOUTS), st.sampled_from([1 << 16, 3]))
def test_three_steps_agree(name, profile, fmt, data, shape, layout, block_cells):
    source, options = data.draw(sources(fmt)), data.draw(st.fixed_dictionaries(OPTIONS[name]))
    arrays = [source(shape) for _ in range(4)]

    def run(package):
        param, *grads = (laid_out(array, layout) for array in arrays)
        optimizer = getattr(package, name)([param], **options, profile=profile)
        for grad in grads:
            optimizer.step([grad])
            yield snapshot([param], optimizer.state()), bits(grad)

    with tiny_blocks(block_cells, threads=1):
        assert list(run(fast)) == list(run(optim))


@every_package
def test_a_gradient_that_interleaves_with_its_parameter_is_overwritten(package):
    memory = f32([2, 1, 4, 1])
    package.ExecuTorchSGD([memory[::2]], lr=0.5, weight_decay=1).step([memory[1::2]])
    assert memory.tolist() == [0.5, 3, 1.5, 5]


@every_package
def test_only_a_gradient_that_is_overwritten_must_be_writable(package):
    param, grad = f32([1]), read_only(f32([1]))
    package.ExecuTorchSGD([param], lr=0.5, momentum=0.5).step([grad])
    decaying = package.ExecuTorchSGD([param], lr=0.5, weight_decay=1)
    for refused, cause in ((grad, "read-only"), (param, "shares memory")):
        with pytest.raises(ValueError, match=cause):
            decaying.step([refused])
    assert param.item() == 0.5


@every_package
def test_lists_are_written_back(package):
    weights, grad = [[1.0], [2.0]], [[0.0], [0.0]]
    package.ExecuTorchSGD([weights], lr=0.5, weight_decay=0.5).step([grad])
    assert (weights, grad) == ([[0.75], [1.5]], [[0.5], [1.0]])


@every_package
@pytest.mark.parametrize(
    ("lr", "p", "g", "expected"),
    [
        (-0.0, -0.0, 1, 0.0),
        (-0.0, -0.0, -1, -0.0),
        (-0.0, 1, np.inf, np.nan),
        (np.inf, 1, 0, np.nan),
        (1e39, 1, 1, -np.inf),  # the rate is a float32
        (0.1, 1, 10, 0.0),  # a fused multiply-add would give -1.49e-8
    ],
)
def test_ieee_edges_of_the_tape_step(package, lr, p, g, expected):
    param = f32([p])
    package.TapeSGD([param], lr).step([f32([g])])
    assert bits(param) == bits(f32([expected]))
