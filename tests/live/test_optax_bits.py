"""The reference and the fast path give the bits of live Optax SGD on a CPU."""

import itertools

import numpy as np
import pytest

from steplaw import fast, optim
from tests.fast.runs import Source, bits

jax = pytest.importorskip("jax")
optax = pytest.importorskip("optax")
pytestmark = pytest.mark.live

KINDS = ["ordinary", "special", "few digits", "tiny", "any bits"]
OPTIONS = [
    {"lr": lr, "momentum": momentum, "nesterov": nesterov, "weight_decay": weight_decay}
    for lr, (momentum, nesterov), weight_decay in itertools.product(
        [0.3, 1e-3], [(0, False), (0.9, False), (0.9, True)], [0, 0.1]
    )
]


def optax_run(start, grads, wrap, lr, momentum=0, nesterov=False, weight_decay=0):
    transform = optax.sgd(lr, momentum or None, nesterov)
    if weight_decay:
        transform = optax.chain(optax.add_decayed_weights(weight_decay), transform)

    @wrap
    def step(p, state, g):
        updates, state = transform.update(g, state, p)
        return optax.apply_updates(p, updates), state

    p = jax.numpy.array(start)
    state, history = transform.init(p), []
    for grad in grads:
        p, state = step(p, state, jax.numpy.array(grad))
        history += bits(p)
    return history


def our_run(package, start, grads, profile, zero_buffer=True, **options):
    """Optax starts from a buffer of zeros, where PyTorch's rule copies the first gradient."""
    p, history = start.copy(), []
    optimizer = package.SGD([p], profile=profile, **options)
    if zero_buffer:
        optimizer.load(optimizer.save() | {"state": [{"momentum_buffer": np.zeros_like(p)}]})
    for grad in grads:
        optimizer.step([grad])
        history += bits(p)
    return history


def data(kinds):
    sources = [Source(np.dtype(np.float32), kind, seed=0) for kind in kinds]
    start, *grads = (np.concatenate([source((101,)) for source in sources]) for _ in range(5))
    return start, grads


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_jitted_optax_is_optax_jit(options):
    start, grads = data(KINDS)
    expected = optax_run(start, grads, jax.jit, **options)
    for package in (optim, fast):
        assert our_run(package, start, grads, "optax-jit", **options) == expected
    for other in ("plain", "torch-fma"):
        assert our_run(fast, start, grads, other, **options) != expected


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_eager_optax_is_plain_away_from_subnormals(options):
    start, grads = data(["ordinary", "few digits"])
    expected = optax_run(start, grads, lambda step: step, **options)
    for package in (optim, fast):
        assert our_run(package, start, grads, "plain", **options) == expected


def test_without_the_buffer_of_zeros_only_the_sign_of_a_zero_differs():
    start, grads = data(KINDS)
    theirs = optax_run(start, grads, jax.jit, lr=0.3, momentum=0.9)
    ours = our_run(optim, start, grads, "optax-jit", zero_buffer=False, lr=0.3, momentum=0.9)
    differences = {frozenset(pair) for pair in zip(ours, theirs, strict=True) if pair[0] != pair[1]}
    assert differences == {frozenset(bits([0.0, -0.0]))}
