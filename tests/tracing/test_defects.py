"""Why some optimizers do not conform to their own rule (docs/show.md), shown without steplaw."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")
library = pytest.importorskip("pytorch_optimizer")
pytestmark = pytest.mark.live

OVERWRITING = """
    ADOPT AccSGD AdEMAMix AdaDelta AdaMax AdaSmooth Adan AggMo ApolloDQN DAdaptAdaGrad DAdaptAdam
    DAdaptLion DAdaptSGD DualAdam GrokFastAdamW LARS MADGRAD NovoGrad PAdam PID QHAdam QHM Ranger
    ScheduleFreeAdamW ScheduleFreeSGD
"""


def gradient_after_a_step(name, grad, **options):
    param = torch.nn.Parameter(torch.ones(grad.shape))
    optimizer = getattr(library, name)([param], **options)
    if hasattr(optimizer, "train"):
        optimizer.train()
    param.grad = grad.clone()
    optimizer.step()
    return param.grad


@pytest.mark.parametrize("name", OVERWRITING.split())
def test_it_overwrites_the_gradient(name):
    grad = torch.tensor([[1.0, -2.0], [3.0, 4.0]])
    options = {"max_grad_norm" if name == "Adan" else "weight_decay": 0.5}
    assert not torch.equal(gradient_after_a_step(name, grad, **options), grad)


@pytest.mark.parametrize(
    ("name", "options"),
    [("ASGD", {"lr": 0.0}), ("MARS", {"lr": 0.0}), ("AccSGD", {"constant": 1e-9})],
)
def test_it_divides_by_zero_under_options_that_it_does_not_refuse(name, options):
    with pytest.raises(ZeroDivisionError):
        gradient_after_a_step(name, torch.ones(2, 2), **options)


def test_nero_raises_on_a_gradient_with_channels_last():
    grad = torch.ones(2, 3, 2, 2).to(memory_format=torch.channels_last)
    with pytest.raises(RuntimeError, match="view size is not compatible"):
        gradient_after_a_step("Nero", grad)


def test_optaxs_dadapt_adamw_turns_a_tiny_first_gradient_into_nan():
    optimizer = pytest.importorskip("optax").contrib.dadapt_adamw()
    param = np.ones(2, np.float32)
    state = optimizer.init(param)
    for size in (1e-33, 1.0):
        update, state = optimizer.update(np.full(2, size, np.float32), state, param)
        param = param + update
    assert np.isnan(param).all()
