"""Trains with Lightning, and resumes. It knows nothing of steplaw."""

import lightning
import torch


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 8)

    def training_step(self, batch):
        return (self.layer(batch) - batch.flip(-1)).square().mean()

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), lr=0.01)
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 8)
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]


torch.manual_seed(0)
for steps, checkpoint in [(4, None), (8, "half.ckpt")]:
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_steps=steps,
        accumulate_grad_batches=2,
        gradient_clip_val=0.1,
        barebones=True,
    )
    trainer.fit(model := Regression(), torch.randn(100, 4, 8), ckpt_path=checkpoint)
    trainer.save_checkpoint("half.ckpt")
    print("weights", model.layer.weight.tolist())
