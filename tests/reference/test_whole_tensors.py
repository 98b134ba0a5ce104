"""What the shape of a parameter means to Adafactor and Muon."""

import numpy as np
import pytest

from steplaw import optim
from steplaw.numbers.arrays import dtype_of
from steplaw.numbers.formats import FORMATS
from tests.reference.running import optimizer_of, run
from tests.reference.stateful import frozen


def normal(seed, shape, dtype=np.float32):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


@pytest.mark.parametrize(
    ("factors", "shape", "expected"),
    [
        ("last-two", (3,), {"variance": (3,)}),
        ("last-two", (2, 3), {"row_var": (2, 1), "col_var": (1, 3)}),
        ("last-two", (4, 2, 3), {"row_var": (4, 2, 1), "col_var": (4, 1, 3)}),
        ("over-16", (16, 17), {"variance": (16, 17)}),
        ("over-16", (17, 18, 1), {"row_var": (17, 1, 1), "col_var": (1, 18, 1)}),
    ],
)
def test_the_state_that_adafactor_keeps(factors, shape, expected):
    optimizer = optimizer_of("adafactor", {"factors": factors})([normal(0, shape)])
    optimizer.step([normal(1, shape)])
    (state,) = optimizer.state()
    assert {name: x.shape for name, x in state.items() if name != "step"} == expected


@pytest.mark.parametrize("fmt", FORMATS.values(), ids=FORMATS)
def test_adafactors_eps_of_none_is_that_of_the_format(fmt):
    """The gradient is below that floor, so the move shows it."""
    epsilon = 2 * fmt.unit_roundoff

    def end(eps1):
        (point,) = run("adafactor", [0], [[epsilon / 4]], {"lr": 1, "eps": (eps1, 1)}, fmt)
        return point.param.item()

    assert end(None) == end(epsilon) == 2 * end(2 * epsilon) == -1 / 4


@pytest.mark.parametrize("shape", [(), (3,), (2, 2, 2)])
def test_muon_takes_only_matrices(shape):
    params = [np.ones((2, 2)), np.ones(shape)]
    with pytest.raises(ValueError, match="takes no parameter of shape"):
        optim.Muon(params).step([np.ones_like(each) for each in params])
    assert (params[0] == 1).all()


def test_muon_moves_a_tall_matrix_as_its_transpose_but_for_the_scale():
    wide, tall, gradient = np.zeros((1, 4)), np.zeros((4, 1)), normal(1, (1, 4), np.float64)
    optim.Muon([wide, tall], lr=1).step([gradient, gradient.T])
    assert wide.all()
    assert tall.T.tolist() == (2 * wide).tolist()


@pytest.mark.parametrize("fmt", FORMATS.values(), ids=FORMATS)
def test_muon_resumed_before_every_step_equals_an_unbroken_run(fmt):
    unbroken, broken = (normal(0, (3, 2), dtype_of(fmt)) for _ in range(2))
    options = {"lr": 0.1, "ns_steps": 2, "adjust_lr_fn": "match_rms_adamw"}
    optimizer, resumed = optim.Muon([unbroken], **options), optim.Muon([broken], **options)
    for seed in (1, 2, 3):
        saved, resumed = resumed.save(), optim.Muon([broken])
        resumed.load(saved)
        for each in (optimizer, resumed):
            each.step([normal(seed, (3, 2), dtype_of(fmt))])
    assert frozen([broken, resumed.save()]) == frozen([unbroken, optimizer.save()])
