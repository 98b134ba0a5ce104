"""Training of a small convolutional network with every step audited, beside the same without."""

import torch
from torch import nn

from steplaw.auditing import audit
from tools.benchmarks.timing import hardware, interleaved, report_ratio

STEPS = 10
OPTIMIZERS = [
    ("SGD", {"lr": 0.01, "momentum": 0.9, "weight_decay": 1e-4}),
    ("SGD", {"lr": 0.01, "momentum": 0.9, "weight_decay": 1e-4, "fused": True}),
    ("Adam", {}),
    ("AdamW", {}),
    ("AdamW", {"fused": True}),
    ("Adagrad", {}),
    ("RMSprop", {"lr": 1e-3}),
]


def network():
    """About 20,000 weights, for images of the size of MNIST's."""
    torch.manual_seed(0)
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * 7 * 7, 10)),
    )


def trainer(name, options, batch):
    model = network()
    optimizer = getattr(torch.optim, name)(model.parameters(), **options)
    batches = [(torch.randn(batch, 1, 28, 28), torch.randint(10, (batch,))) for _ in range(STEPS)]

    def train():
        for images, labels in batches:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()

    return optimizer, train


def compare(name, options, batch, target):
    _, alone = trainer(name, options, batch)
    optimizer, train = trainer(name, options, batch)
    with audit(optimizer):
        seconds = interleaved({"audited": train, "alone": alone}, rounds=7)
    label = f"{'fused ' * ('fused' in options)}{name}, batches of {batch}: audited / unaudited"
    report_ratio(label, seconds["audited"] / STEPS, seconds["alone"] / STEPS, target)


def main():
    print(hardware("torch"))
    for name, options in OPTIMIZERS:
        compare(name, options, batch=64, target=1.5)
    # The audit's cost follows the weights, so its share grows as the batch shrinks.
    compare(*OPTIMIZERS[0], batch=8, target=None)
    compare(*OPTIMIZERS[3], batch=8, target=None)


if __name__ == "__main__":
    main()
