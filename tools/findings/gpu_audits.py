"""Audits sound and broken training on a device. The exit status is 1 if any is judged wrongly.

python tools/findings/gpu_audits.py [DEVICE]
"""

import sys
from functools import partial

import torch

import steplaw

STEPS = 12
AdamW = torch.optim.AdamW


class TooFast(AdamW):
    def step(self):
        """Each move is a hundredth too long."""
        params = self.param_groups[0]["params"]
        before = [p.detach().clone() for p in params]
        super().step()
        for p, old in zip(params, before, strict=True):
            p.data += (p.data - old) / 100


def network(device, dtype):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(256, 512, bias=False), torch.nn.Tanh()]
    return torch.nn.Sequential(*layers, torch.nn.Linear(512, 8, bias=False)).to(device, dtype)


def loss_of(model):
    weight = model[0].weight
    return model(torch.randn(32, 256, device=weight.device, dtype=weight.dtype)).square().mean()


def plain(model, optimizer):
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss_of(model).backward()
        optimizer.step()


def scaled(model, optimizer):
    """The first scale overflows, so that steps are skipped."""
    device = model[0].weight.device.type
    scaler = torch.amp.GradScaler(device, init_scale=2.0**19)
    for _ in range(STEPS):
        optimizer.zero_grad()
        with torch.autocast(device, torch.float16):
            loss = loss_of(model)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()


def graphed(model, optimizer):
    """Steps, replays of a captured step that the audit cannot see, and steps again."""
    plain(model, optimizer)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        optimizer.step()
    for _ in range(3):
        graph.replay()
    plain(model, optimizer)


def runs(device):
    """Name, optimizer, loop, dtype, and whether a wrong step is due."""
    wide, half = torch.float32, torch.bfloat16
    yield "AdamW", AdamW, plain, wide, False
    yield "AdamW fused", partial(AdamW, fused=True), plain, wide, False
    yield "AdamW fused, bfloat16", partial(AdamW, fused=True), plain, half, False
    yield "AdamW fused, GradScaler", partial(AdamW, fused=True), scaled, wide, False
    yield "SGD fused", partial(torch.optim.SGD, momentum=0.9, fused=True), plain, wide, False
    yield "Muon", torch.optim.Muon, plain, wide, False
    yield "AdamW 1% too fast", TooFast, plain, wide, True
    if device != "cpu":
        yield "AdamW capturable", partial(AdamW, capturable=True), plain, wide, False
        yield "AdamW in a CUDA graph", partial(AdamW, capturable=True), graphed, wide, False


def main(device="cuda"):
    misjudged = 0
    for name, make, train, dtype, is_broken in runs(device):
        for budget in (None, 10_000):
            model = network(device, dtype)
            optimizer = make(model.parameters(), lr=0.01)
            with steplaw.audit(optimizer, model=model, budget=budget, raises=False) as run:
                train(model, optimizer)
            is_right = (run.finding is not None) if is_broken else not run.findings
            misjudged += not (is_right and run.checked)
            print(f"{name}, budget {budget}: {run}", flush=True)
    return 1 if misjudged else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
