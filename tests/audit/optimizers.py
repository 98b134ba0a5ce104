"""AdamW as a third party might write it, and ways to train with it and to spoil it."""

from functools import cache

import pytest

import steplaw

torch = pytest.importorskip("torch")


class Adamw(torch.optim.Optimizer):
    """`count` is where it counts: in the "state", in the "group", in an "attribute" or "hidden"."""

    def __init__(self, params, names=("m", "v"), count="state", first=0, dtypes=(None, None), **o):
        defaults = {"lr": 1e-2, "b1": 0.9, "b2": 0.99, "epsilon": 1e-8, "wd": 0.1}
        super().__init__(params, defaults | o)
        self.names, self.where, self.first, self.dtypes = names, count, first, dtypes
        self.holder = vars(self) if count == "attribute" else {}

    def moments(self, p):
        zeros = (torch.zeros_like(p, dtype=dtype) for dtype in self.dtypes)
        return list(map(self.state[p].setdefault, self.names, zeros))

    def counted(self, holder):
        holder["t"] = holder.get("t", self.first) + 1
        return holder["t"] - self.first

    def options(self, group):
        return [group[key] for key in ("lr", "b1", "b2", "epsilon", "wd")]

    @torch.no_grad()
    def step(self, closure=None):
        with torch.enable_grad():
            loss = closure() if closure else None
        [group] = self.param_groups
        if self.where != "state":
            t = self.counted(group if self.where == "group" else self.holder)
        for p in (p for p in group["params"] if p.grad is not None):
            t = self.counted(self.state[p]) if self.where == "state" else t
            self.update(p, *self.moments(p), t, *self.options(group))
        return loss

    def update(self, p, m, v, t, lr, b1, b2, eps, wd):
        m.mul_(b1).add_(p.grad, alpha=1 - b1)
        v.mul_(b2).add_(p.grad * p.grad, alpha=1 - b2)
        p -= lr * (m / (1 - b1**t) / ((v / (1 - b2**t)).sqrt() + eps) + wd * p)


@cache
def start_lazy_device():
    """It stands in for a GPU: it too has no memory that NumPy can read. It starts only once."""
    pytest.importorskip("torch._lazy.ts_backend").init()


def spoiled(cls, change, at=1):
    """Its step number `at`, and each from then on, ends with `change(optimizer)`."""

    class Spoiled(cls):
        calls = 0

        def step(self, *arguments, **keywords):
            loss = super().step(*arguments, **keywords)
            self.calls += 1
            if self.calls >= at:
                with torch.no_grad():
                    change(self)
            return loss

    return Spoiled


def last(optimizer):
    return optimizer.param_groups[-1]["params"][-1]


def parameters(*shapes, dtype=torch.float32):
    torch.manual_seed(0)
    return [torch.randn(shape).to(dtype).requires_grad_() for shape in shapes or [(5,), (4, 6)]]


def train(optimizer, steps):
    for _ in range(steps):
        for p in optimizer.param_groups[0]["params"]:
            p.grad = torch.randn(p.shape).to(getattr(p, "grad_dtype", p.dtype))
        optimizer.step()


def audited(optimizer, steps=5, **keywords):
    with steplaw.audit(optimizer, **{"raises": False} | keywords) as run:
        train(optimizer, steps)
    return run


def assert_passed(run, steps=5):
    assert (run.checked, run.finding, run.coverage) == (steps, None, 1), str(run)
