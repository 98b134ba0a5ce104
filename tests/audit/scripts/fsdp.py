"""Trains with FSDP2, and resumes. It knows nothing of steplaw.

With `fault`, a second optimizer then loses its state on rank 1.
"""

import copy
import os
import sys
from pathlib import Path

import torch
from torch import distributed, nn
from torch.distributed.fsdp import fully_shard


def train(has_fault):
    model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 4))
    fully_shard(model, mesh=distributed.init_device_mesh("cpu", (2,)))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer)
    for step in range(1, 7):
        optimizer.zero_grad()
        for _ in range(2):
            model(torch.randn(4, 8)).square().mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        if step == 3:
            optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
        if step == 5 and has_fault:
            optimizer.state.clear()
        optimizer.step()
        scheduler.step()
    return [p.to_local().tolist() for p in model.parameters()]


distributed.init_process_group("gloo")
torch.manual_seed(0)
rank = os.environ["RANK"]
Path(f"weights{rank}.txt").write_text(str(train(has_fault=False)))
if sys.argv[1:] == ["fault"]:
    train(has_fault=rank == "1")
distributed.barrier()
distributed.destroy_process_group()
