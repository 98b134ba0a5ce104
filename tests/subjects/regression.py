"""A partitioned trainer in which each owner keeps its own accumulators and counters."""

import numpy as np

from tests.subjects.base import Optimizer

COUNTERS = ("epoch", "update", "cursor")


class Trainer(Optimizer):
    rule = "regression"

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
        super().__init__(params, lr=lr, momentum=momentum, accumulator=accumulator, eps=eps)
        self.inputs, self.targets = self.read(inputs), self.read(targets)
        self.shares = [np.array(share, int) for share in placement]
        self.states = [
            {"accumulator": np.zeros(len(share), self.working)} | dict.fromkeys(COUNTERS, 0)
            for share in self.shares
        ]

    def step(self):
        residuals = self.residuals()
        for owner, residual in enumerate(residuals):
            self.train(owner, residual)
        for owner in range(len(self.shares)):
            self.advance(self.states[owner])

    def row(self, owner):
        return self.states[owner]["cursor"]

    def x(self, owner):
        return self.inputs[self.row(owner), self.shares[owner]]

    def products(self):
        return [self.read(w) * self.x(owner) for owner, w in enumerate(self.params)]

    def prediction(self):
        return self.total(self.gathered(self.products()))

    def total(self, terms):
        wide = np.promote_types(self.working, np.float32)
        return self.n(np.cumsum(terms, dtype=wide)[-1]) if terms.size else self.n(0)

    def residuals(self):
        """What each owner is told."""
        prediction = self.prediction()
        return [prediction - self.targets[self.row(owner)] for owner in range(len(self.shares))]

    def train(self, owner, residual):
        recurrence = self.adagrad if self.accumulator == "adagrad" else self.with_momentum
        w, state = self.params[owner], self.states[owner]
        a, move = recurrence(state["accumulator"], residual * self.x(owner))
        state["accumulator"] = self.kept(a)
        self.write(w, self.read(w) - move)

    def with_momentum(self, a, g):
        a = self.mad(self.lr, g, self.n(self.momentum) * a)
        return a, a

    def adagrad(self, a, g):
        a = a + g * g
        eps = self.n(self.eps)
        if self.eps and not eps:  # the usual eps is zero in float16, and 0 / 0 is a fault
            eps = self.n(2.0**-24)
        return a, self.n(self.lr) * g / (np.sqrt(a) + eps)

    def advance(self, state):
        passes, state["cursor"] = divmod(state["cursor"] + 1, len(self.targets))
        state["epoch"] += passes
        state["update"] += 1

    def gathered(self, pieces):
        whole = np.empty(self.inputs.shape[1], self.working)
        whole[np.concatenate(self.shares)] = np.concatenate(pieces)
        return whole

    def scattered(self, whole):
        return [whole[share] for share in self.shares]

    def save(self):
        accumulators = self.gathered([state["accumulator"] for state in self.states])
        return accumulators, {name: self.states[0][name] for name in COUNTERS}

    def load(self, saved):
        accumulators, counters = saved
        self.states = [{"accumulator": a} | counters for a in self.scattered(accumulators)]
