"""Through the wrappers that people train with: the same bits, and a fault is still found."""

from contextlib import nullcontext

import pytest

import steplaw
from tests.audit.optimizers import Adamw, last, spoiled, torch

pytestmark = pytest.mark.live
STEPS = 4


def loss_of(model):
    return model(torch.randn(8, 3)).square().mean()


def with_accelerate(model, optimizer, context):
    accelerator = pytest.importorskip("accelerate").Accelerator(
        cpu=True, mixed_precision="bf16", gradient_accumulation_steps=2
    )
    model, optimizer = accelerator.prepare(model, optimizer)
    with context(optimizer) as run:
        for _ in range(2 * STEPS):
            with accelerator.accumulate(model):
                accelerator.backward(loss_of(model))
                optimizer.step()
                optimizer.zero_grad()
    return run


def with_lightning(model, optimizer, context):
    lightning = pytest.importorskip("lightning")

    class Module(lightning.LightningModule):
        def training_step(self, batch):
            return loss_of(model)

        def configure_optimizers(self):
            return optimizer

        def on_train_start(self):
            self.context = context(self.optimizers())
            self.run = self.context.__enter__()

        def on_train_end(self):
            self.context.__exit__(None, None, None)

    module = Module()
    module.model = model
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_steps=STEPS,
        accumulate_grad_batches=2,
        gradient_clip_val=0.1,
        barebones=True,
    )
    trainer.fit(module, torch.zeros(100, 1))
    return module.run


def with_a_scaler(model, optimizer, context):
    scaler = torch.amp.GradScaler("cpu")
    with context(optimizer) as run:
        for step in range(STEPS + 1):
            optimizer.zero_grad()
            with torch.autocast("cpu"):
                scaler.scale(loss_of(model) * (torch.inf if step == 1 else 1)).backward()
                scaler.step(optimizer)
            scaler.update()
    return run


def compiled_beforehand(model, optimizer, context):
    torch.compiler.reset()
    step = torch.compile(optimizer.step, backend="eager")
    loss_of(model).backward()
    step()
    optimizer.calls = 0
    with context(optimizer) as run:
        for _ in range(STEPS):
            step()
    return run


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("training", "cls", "rule"),
    [
        (with_accelerate, torch.optim.AdamW, None),
        (with_accelerate, Adamw, "adamw"),
        (with_lightning, torch.optim.AdamW, None),
        (with_lightning, Adamw, "adamw"),
        (with_a_scaler, Adamw, "adamw"),
        (compiled_beforehand, torch.optim.SGD, None),
    ],
)
def test_training_is_the_same_and_a_fault_is_found(training, cls, rule):
    def trained(context):
        torch.manual_seed(0)
        model = torch.nn.Linear(3, 2)
        optimizer = spoiled(cls, lambda o: last(o)[1].add_(1e-3), at=STEPS)(model.parameters())
        return training(model, optimizer, context), model.state_dict()

    run, audited = trained(lambda optimizer: steplaw.audit(optimizer, rule=rule, raises=False))
    torch.testing.assert_close(audited, trained(nullcontext)[1], rtol=0, atol=0)
    assert (run.checked, run.wrong) == (STEPS, 1), str(run)
    assert (run.finding.step, run.finding.parameter, run.finding.cell) == (STEPS, 1, (1,))
