"""Caffe2's Storm and SparseStorm, and STORM as published."""

import numpy as np

from tests.subjects.base import Optimizer


class _CubeRoot(Optimizer):
    def total(self, terms):
        """From left to right."""
        return np.cumsum(terms, dtype=self.working)[-1] if terms.size else self.n(0)

    def squares(self, g):
        return self.total(np.ravel(g * g))

    def over_cube_root(self, scale, base):
        return self.n(np.float64(self.n(scale)) * np.float64(base) ** (-1 / 3))


class Caffe2(_CubeRoot):
    rule = "storm.caffe2"

    def __init__(self, params, lr, momentum=10.0, beta=0.1, grad_sq_init=0.01):
        super().__init__(params, lr=lr, momentum=momentum, beta=beta, grad_sq_init=grad_sq_init)
        self.states = [self.initial(param) for param in self.params]

    def initial(self, param):
        moment = np.zeros(param.shape, self.working)
        return {"moment": moment, "grad_sq_sum": self.kept(self.grad_sq_init)}

    def update(self, p, g, state):
        rate = self.rate(self.accumulate(g, state))
        p, state["moment"] = self.cells(p, state["moment"], g, rate)
        return p

    def accumulate(self, g, state):
        total = state["grad_sq_sum"] + self.squares(g)
        state["grad_sq_sum"] = self.kept(total)
        return total

    def rate(self, total):
        return self.over_cube_root(self.lr, self.n(self.beta) + total)

    def alpha(self, rate):
        return self.n(self.momentum) * rate * rate

    def moment(self, m, g, alpha):
        return g + (self.n(1) - alpha) * (m - g)

    def cells(self, p, m, g, rate):
        m = self.moment(m, g, self.alpha(rate))
        return self.mad(rate, m, p), self.kept(m)

    def step_sparse(self, grads):
        for param, pair, state in zip(self.params, grads, self.states, strict=True):
            if pair is not None:
                self.visit_rows(param, pair[0].ravel(), self.rows(param, *pair), state)

    def rows(self, param, indices, rows):
        return self.read(rows).reshape(indices.size, *param.shape[1:])

    def visit_rows(self, param, indices, rows, state):
        if indices.size:
            rate = self.rate(self.accumulate(rows, state))
            self.move_rows(param, indices, rows, state["moment"], rate)

    def move_rows(self, param, indices, rows, moment, rate):
        for at, g in zip(indices, rows, strict=True):
            param[at], moment[at] = self.cells(self.read(param[at]), moment[at], g, rate)


class Storm(_CubeRoot):
    rule = "storm"

    def __init__(self, params, k, w, c):
        super().__init__(params, k=k, w=w, c=c)
        self.states = [{"grad_sq_sum": self.n(0)} for _ in self.params]

    def step(self, grads, previous_grads):
        given = [i for i, grad in enumerate(grads) if grad is not None]
        if not given:
            return
        old = self.states[0]["grad_sq_sum"]
        new = old + self.news([grads[i] for i in given], [previous_grads[i] for i in given])
        for state in self.states:
            state["grad_sq_sum"] = self.kept(new)
        a, eta = self.weight(old, new), self.step_size(old, new)
        for i in given:
            d = self.estimate(self.states[i], self.read(grads[i]), previous_grads[i], a)
            self.states[i]["estimate"] = self.kept(d)
            self.write(self.params[i], self.mad(-eta, d, self.read(self.params[i])))

    def news(self, grads, previous_grads):
        return self.squares(np.concatenate([self.read(grad).ravel() for grad in grads]))

    def eta(self, total):
        return self.over_cube_root(self.k, self.n(self.w) + total)

    def step_size(self, old, new):
        return self.eta(new)

    def weight(self, old, new):
        return self.n(self.c) * self.eta(old) * self.eta(old)

    def estimate(self, state, g, h, a):
        if "estimate" not in state:
            return self.first_estimate(g, h, a)
        return self.corrected(state["estimate"], g, self.read(h), a)

    def first_estimate(self, g, h, a):
        return g

    def corrected(self, d, g, h, a):
        return g + (self.n(1) - a) * (d - h)
