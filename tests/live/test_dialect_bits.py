"""`sgd.keras` and `sgd.onnx` give the bits of live Keras and of ONNX's reference evaluator."""

import itertools

import numpy as np
import pytest

from steplaw import fast, optim
from tests.fast.runs import Source, bits

pytestmark = pytest.mark.live

RATES = (0.1, 0.1, 0.037, 0.0, 0.9)  # one for each step: the dialects part when the rate changes
SHAPE = (5, 13)


def assert_same_run(name, rate_name, options, source, start, live_step):
    """`live_step(t, lr, grad)` returns the peer's parameter, and its state if it has any."""
    params = start.copy(), start.copy()
    ours = [
        getattr(package, name)([param], RATES[0], **options)
        for package, param in zip((optim, fast), params, strict=True)
    ]
    for t, lr in enumerate(RATES):
        grad = source(SHAPE)
        expected = [bits(np.asarray(tensor)) for tensor in live_step(t, lr, grad)]
        for optimizer, param in zip(ours, params, strict=True):
            optimizer.configure(**{rate_name: lr})
            optimizer.step([grad])
            (state,) = optimizer.state()
            held = [state[each] for each in optimizer.cell_state if each in state]
            assert [bits(tensor) for tensor in (param, *held)] == expected


@pytest.mark.parametrize("kind", ["ordinary", "few digits"])  # XLA flushes subnormals
@pytest.mark.parametrize(
    ("momentum", "nesterov", "weight_decay"),
    list(itertools.product([0.0, 0.9], [False, True], [None, 0.03])),
)
def test_keras(momentum, nesterov, weight_decay, kind):
    keras = pytest.importorskip("keras")
    options = {"momentum": momentum, "nesterov": nesterov, "weight_decay": weight_decay}
    source = Source(np.dtype(np.float32), kind, seed=0)
    start = source(SHAPE)
    variable, live = keras.Variable(start.copy()), keras.optimizers.SGD(**options)

    def live_step(t, lr, grad):
        live.learning_rate = lr
        live.apply([keras.ops.convert_to_tensor(grad)], [variable])
        return [variable, *(live.momentums if momentum else ())]

    assert_same_run("KerasSGD", "learning_rate", options, source, start, live_step)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["ordinary", "few digits", "tiny", "special"])
@pytest.mark.parametrize("mode", ["standard", "nesterov"])
@pytest.mark.parametrize("coefficients", list(itertools.product([0, 0.9], [1, 0.3], [0, 0.03])))
def test_onnx(coefficients, mode, kind, dtype):
    onnx = pytest.importorskip("onnx")
    evaluator_type = pytest.importorskip("onnx.reference").ReferenceEvaluator
    attributes = np.float32(coefficients).tolist()  # a model stores its attributes as float32
    options = dict(zip(("alpha", "beta", "norm_coefficient"), attributes, strict=True), mode=mode)
    domain = "ai.onnx.preview.training"
    node = onnx.helper.make_node("Momentum", "RTXGV", ["X2", "V2"], domain=domain, **options)
    evaluator = evaluator_type(node, opsets={domain: 1})
    source = Source(np.dtype(dtype), kind, seed=0)
    held = {"X": source(SHAPE), "V": np.zeros(SHAPE, dtype)}

    @np.errstate(all="ignore")
    def live_step(t, lr, grad):
        inputs = held | {"R": np.array(lr, dtype), "T": np.array(t), "G": grad}
        held["X"], held["V"] = evaluator.run(None, inputs)
        return held.values()

    assert_same_run("OnnxMomentum", "lr", options, source, held["X"], live_step)
