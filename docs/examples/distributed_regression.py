"""Partitioned regression on torch.distributed: gloo, two ranks, loopback only.

    steplaw check regression docs/examples/distributed_regression.py:DistributedTrainer

Owner `o` lives on rank `o % 2`, which holds only its owners' columns and accumulators. The ranks
start on first use, serve every trainer of this process, and end with it. Nothing is imported from
steplaw.
"""

import atexit
import itertools
import os
import subprocess
import sys
import tempfile
import weakref
from dataclasses import dataclass
from functools import cache, reduce
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

import numpy as np

RANKS = 2

trainer_keys = itertools.count()
live_trainers = weakref.WeakValueDictionary()  # the ranks forget a trainer that is not here


@dataclass
class Owner:
    coordinates: np.ndarray
    inputs: np.ndarray  # its own columns
    accumulators: np.ndarray


class Shard:
    """One rank's part of one trainer. It takes part in every step, even with no coordinates."""

    def __init__(self, all_reduce, owners, targets, width):
        self.all_reduce, self.targets, self.width = all_reduce, targets, width
        self.owners = [Owner(*owner, np.zeros(len(owner[0]), targets.dtype)) for owner in owners]
        self.progress = {"epoch": 0, "update": 0, "cursor": 0}

    @np.errstate(all="ignore")
    def step(self, weights, options):
        cursor, number = self.progress["cursor"], self.targets.dtype.type
        lr, momentum, eps = (number(options[name]) for name in ("lr", "momentum", "eps"))
        residual = self.prediction(weights, cursor) - self.targets[cursor]
        for owner, w in zip(self.owners, weights, strict=True):
            g, a = residual * owner.inputs[cursor], owner.accumulators
            if options["accumulator"] == "adagrad":
                a += g * g
                w -= lr * g / (np.sqrt(a) + eps)
            else:
                a[:] = momentum * a + lr * g
                w -= a
        passes, self.progress["cursor"] = divmod(cursor + 1, len(self.targets))
        self.progress["epoch"] += passes
        self.progress["update"] += 1
        return weights

    def prediction(self, weights, cursor):
        # Partial sums would round differently under each placement, so the ranks exchange their
        # products. x + -0.0 is x for every x, so the all-reduce itself rounds nothing.
        products = np.full(self.width, -0.0)
        for owner, w in zip(self.owners, weights, strict=True):
            products[owner.coordinates] = w * owner.inputs[cursor]
        self.all_reduce(products)
        terms = products.astype(self.targets.dtype)
        return reduce(np.add, terms) if self.width else terms.sum()

    def state(self):
        return [{"accumulator": owner.accumulators} | self.progress for owner in self.owners]

    def load(self, accumulators, progress):
        for owner, held in zip(self.owners, accumulators, strict=True):
            owner.accumulators = held
        self.progress = progress


def serve(rank, rendezvous, connection):
    """A rank's life. It ends when the other end of the connection closes, however that happens."""
    import torch
    import torch.distributed as dist

    def all_reduce(array):
        dist.all_reduce(torch.from_numpy(array))

    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    dist.init_process_group("gloo", Path(rendezvous).as_uri(), rank=rank, world_size=RANKS)
    shards = {}
    while True:
        try:
            key, method, arguments = connection.recv()
        except EOFError:
            return dist.destroy_process_group()
        if method == "create":
            alive, *arguments = arguments
            shards = {each: shards[each] for each in alive} | {key: Shard(all_reduce, *arguments)}
        connection.send(None if method == "create" else getattr(shards[key], method)(*arguments))


@cache
def connections():
    """Starts the ranks. They meet through a file, so no port is chosen in advance."""
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    ends = []
    for rank in range(RANKS):
        ours, theirs = Pipe()
        rendezvous = os.path.join(folder.name, "rendezvous")
        command = [sys.executable, __file__, str(rank), rendezvous, str(theirs.fileno())]
        with theirs:
            process = subprocess.Popen(
                command, pass_fds=[theirs.fileno()], stdout=subprocess.DEVNULL
            )
        atexit.register(process.wait)
        ends.append(ours)
    for ours in ends:
        atexit.register(ours.close)  # registered last, so run first
    return ends


class DistributedTrainer:
    """Sends each rank its owners' weights for a step, and writes the results back in place."""

    def __init__(
        self,
        params,
        inputs,
        targets,
        placement,
        lr,
        momentum=0.0,
        accumulator="momentum",
        eps=1e-10,
    ):
        self.params, self.width, self.key = params, inputs.shape[1], next(trainer_keys)
        self.placement = [np.array(held, int) for held in placement]
        self.options = {"lr": lr, "momentum": momentum, "accumulator": accumulator, "eps": eps}
        owners, alive = [(held, inputs[:, held]) for held in self.placement], list(live_trainers)
        self._ask("create", lambda mine: (alive, owners[mine], targets, self.width))
        live_trainers[self.key] = self

    def step(self):
        stepped = self._ask("step", lambda mine: (self.params[mine], self.options))
        for param, weights in zip(self.params, self._by_owner(stepped), strict=True):
            param[...] = weights

    def configure(self, **options):
        self.options |= options

    def state(self):
        states = self._by_owner(self._ask("state", lambda mine: ()))
        return [{name: np.array(value) for name, value in state.items()} for state in states]

    def save(self):
        """Accumulators are stored by coordinate, not by owner, to load under any placement."""
        accumulators = np.empty(self.width, self.params[0].dtype)
        for held, state in zip(self.placement, self.state(), strict=True):
            accumulators[held] = state.pop("accumulator")
        progress = {name: int(count) for name, count in state.items()}
        return {"accumulators": accumulators, "progress": progress, "options": dict(self.options)}

    def load(self, saved):
        shares = [saved["accumulators"][held] for held in self.placement]
        self._ask("load", lambda mine: (shares[mine], saved["progress"]))
        self.options = dict(saved["options"])

    def _ask(self, method, arguments_for):
        """Calls all ranks before waiting for one. `arguments_for` takes a slice of the owners."""
        for rank, connection in enumerate(connections()):
            connection.send((self.key, method, arguments_for(slice(rank, None, RANKS))))
        return [connection.recv() for connection in connections()]

    def _by_owner(self, answers):
        return [answers[owner % RANKS][owner // RANKS] for owner in range(len(self.params))]


if __name__ == "__main__":
    serve(int(sys.argv[1]), sys.argv[2], Connection(int(sys.argv[3])))
