"""One of two ranks on gloo. It trains in several ways, and writes down what its audits said."""

import json
import sys
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor

import steplaw
from steplaw.auditing import WrongStepError
from tests.audit.optimizers import Adamw, spoiled

FOLDER, RANK = Path(sys.argv[1]), int(sys.argv[2])


def transformer():
    """Its first parameter has 11 rows, 6 and 5 for the ranks. Its last two are all on rank 0."""
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True)
    model = nn.Sequential(nn.Embedding(11, 8), layer, nn.Linear(8, 1))
    torch.manual_seed(RANK)
    return model


def sharded():
    model = transformer()
    fully_shard(model[1], mesh=MESH)
    return fully_shard(model, mesh=MESH)


def faulty(cls, at, cell=(2, 3)):
    def change(optimizer):
        first = optimizer.param_groups[0]["params"][0]
        if RANK == 1:
            (first.to_local() if isinstance(first, DTensor) else first)[cell] += 0.01

    return spoiled(cls, change, at)


def train(model, optimizer, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        model(torch.randint(11, (4, 5))).square().mean().backward()
        optimizer.step()


def audited(model, optimizer, steps, train=train, **keywords):
    run = raised = None
    try:
        with steplaw.audit(optimizer, **keywords) as run:
            train(model, optimizer, steps)
    except (WrongStepError, steplaw.CheckError) as error:
        raised = f"{type(error).__name__}: {error}"
    dist.barrier()
    found = run and run.finding
    where = found and [found.step, found.rank, found.parameter, list(found.cell)]
    return {"checked": run and run.checked, "where": where, "raised": raised}


def fsdp(cls, steps, **keywords):
    model = sharded()
    return audited(model, cls(model.parameters()), steps, **keywords)


def same_bits():
    results = []
    for context in (steplaw.audit, nullcontext):
        model = sharded()
        with context(optimizer := torch.optim.AdamW(model.parameters(), fused=True)):
            train(model, optimizer, 3)
        results.append([param.to_local() for param in model.parameters()])
    return all(map(torch.equal, *results))


def ddp(cls, steps):
    model = nn.parallel.DistributedDataParallel(transformer())
    return audited(model, cls(model.parameters()), steps)


def zero(cls, steps, parameters=slice(None)):
    model = nn.parallel.DistributedDataParallel(transformer())
    params = list(model.parameters())[parameters]
    optimizer = ZeroRedundancyOptimizer([{"params": params}], cls)
    owned = [list(map(id, params)).index(id(p)) for p in optimizer.optim.param_groups[0]["params"]]
    return audited(model, optimizer, steps) | {"owned": owned}


def tensor_parallel(cls, placement, of_gradient):
    param = nn.Parameter(distribute_tensor(torch.ones(4, 9), MESH, [placement]))
    grad = torch.ones_like(param.to_local())
    layout = {"shape": param.shape, "stride": param.stride()}
    param.grad = DTensor.from_local(grad, MESH, [of_gradient], **layout)
    return audited(None, cls([param]), 1, train=lambda _, optimizer, steps: optimizer.step())


torch.set_num_threads(1)
store = dist.FileStore(str(FOLDER / "store"), 2)
dist.init_process_group("gloo", store=store, rank=RANK, world_size=2, timeout=timedelta(minutes=3))
MESH = dist.device_mesh.init_device_mesh("cpu", (2,))
AdamW, SGD = torch.optim.AdamW, torch.optim.SGD
results = {
    "fsdp": fsdp(faulty(AdamW, at=30), 32),
    "fsdp, third party": fsdp(faulty(Adamw, at=3), 4, rule="adamw"),
    "fsdp, budget": fsdp(faulty(AdamW, at=3), 4, budget=10),
    "fsdp, norms": fsdp(torch.optim.Adafactor, 1),
    "same bits": same_bits(),
    "ddp": ddp(faulty(AdamW, at=3), 4),
    "zero": zero(faulty(AdamW, at=3, cell=...), 4),
    "zero, norms": zero(torch.optim.Adafactor, 2),
    "zero, one parameter": zero(AdamW, 2, slice(1)),
    "columns": tensor_parallel(faulty(SGD, at=1), Shard(1), Shard(1)),
    "partial sums": tensor_parallel(SGD, Replicate(), Partial()),
}
(FOLDER / f"{RANK}.json").write_text(json.dumps(results))
dist.barrier()
dist.destroy_process_group()
