"""A user's program that follows the manual of commit e2a4a1d. Run it in an empty folder."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np

import steplaw
from steplaw import fast, optim

MINE = """
import numpy as np
from steplaw import Option, Rule, Stepped


def adamw(p, g, m, v, t, lr, beta1, beta2, eps, wd, block):
    m[...] = beta1 * m + (1 - beta1) * g
    v[...] = beta2 * v + (1 - beta2) * g * g
    p *= 1 - lr * wd
    p -= lr * (m / (1 - beta1**t)) / (np.sqrt(v / (1 - beta2**t)) + eps)


def dampened(p, g, buf, lr, momentum, dampening):
    if not momentum:
        return p - lr * g, buf
    buf = momentum * buf + (1 - dampening) * g
    return p - lr * buf, buf


def lion_step(ar, o, p, g, state, t):
    m = state.get("exp_avg", ar.zero)
    direction = ar.sign(o.beta1 * m + (1 - o.beta1) * g)
    p = p * (1 - o.lr * o.weight_decay) - o.lr * direction
    return Stepped(p, {"exp_avg": o.beta2 * m + (1 - o.beta2) * g})


LION = Rule(
    "lion",
    options=[
        Option("lr", 1e-4, domain="[0, inf]"),
        Option("beta1", 0.9, domain="[0, 1)"),
        Option("beta2", 0.99, domain="[0, 1)"),
        Option("weight_decay", 0.0),
    ],
    state={"exp_avg": "like_param"},
    step=lion_step,
)


def rows_step(ar, o, p, g, state, t):
    g = -g if o.maximize else g
    rows = ar.lerp(state.get("rows", ar.zero), ar.mean_along(g**2, 1), 1 - o.rho)
    size = ar.sqrt(ar.kept(rows) / (ar.one - ar.power(o.rho, t)))
    floor = ar.real_power(t, -o.fading) * ar.scalar(0.5)
    size = ar.maximum(size, floor) if o.chosen["floor"] == "under" else size + floor
    gram = ar.transposed(ar.matrix_product(g, ar.transposed(g)))
    size = size + ar.minimum(ar.sum_along(ar.absolute(gram), 1), ar.total(g * g)) / ar.shape(p)[1]
    return Stepped(p - o.lr * ar.select(size, g / size, ar.zero), {"rows": rows})


ROWS = Rule(
    "rows",
    options=[
        Option("lr", 0.1, aliases=("rate",)),
        Option("rho", 0.9, domain="[0, 1)", dyadic=(0.5, 0.75), realistic=(0.9,), unusual=(0.0,)),
        Option("fading", 0.5),
        Option("maximize", False),
    ],
    state={"rows": "reduced", "step": "counter"},
    choices={"floor": ["under", "added"]},
    ranks=[2],
    step=rows_step,
)


def rows(p, g, t, rate):
    mean = (g * g).mean(1, keepdims=True)
    rows.kept = 0.1 * mean + (0.9 * rows.kept if t > 1 else 0)
    size = np.sqrt(rows.kept / (1 - 0.9**t)) + 0.5 * t**-0.5
    size += np.minimum(abs(g @ g.T).sum(1, keepdims=True), (g * g).sum()) / p.shape[1]
    p -= rate * g / size
"""

TESTS = """
import steplaw
from steplaw import optim

test_master = steplaw.conformance_tests(
    "sgd",
    optim.SGD,
    dtype=["bfloat16"],
    precision={"update": "master"},
    keywords={"precision": {"update": "master"}},
    case="rule/first-step",
    jobs=0,
)
"""


def command(line):
    words = [sys.executable, "-m", "steplaw", *line.split()]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout


def functions():
    flags = "--case rule/first-step --with block=8 --jobs 2 --cells 2 --arrays numpy --timeout 20"
    assert command(f"check adamw mine.py:adamw {flags} --json r.json")[0] == 0
    report = json.loads(Path("r.json").read_text())
    assert (report["format"], report["version"]) == ("steplaw-report", 1)
    assert report["arguments"]["g"] and 0 < report["resolution"] < 1 and report["device"] is None
    assert (report["choices"], report["precision"], report["mix"]) == ({}, {}, None)
    assert report["tested"]["rule/first-step"] and isinstance(report["not_judged"], dict)


def dialects():
    report = steplaw.check("sgd", "mine.py:dampened", case="rule", jobs=0)
    [finding] = report.failures
    assert finding.id == "first-step-dampened" and finding.again.startswith("steplaw check")
    assert report.dialect == ("sgd", "--choose", "first-step=dampened")
    assert "--choose first-step=dampened" in report.dialect_command
    assert steplaw.check("sgd", "mine.py:dampened", choices={"first-step": "dampened"}, case="rule")
    found = steplaw.identify("mine.py:dampened")
    assert found.arguments == report.dialect and "nesterov" in found.undecided
    assert found.precision == {} and "adagrad.optax" in command("rules")[1]

    for module in (optim, fast):
        weights = [0.0]
        module.SGD.dialect(first_step="dampened")([weights], 1, 0.5, dampening=0.5).step([[1.0]])
        assert weights == [-0.5] and module.Adam.dialect("adam.keras").rule == "adam.keras"


def own_rules():
    assert command("check mine.py:LION steplaw.fast:Lion --case rule/later-steps")[0] == 0
    sys.path.insert(0, ".")
    import mine

    first = "rule/first-step"
    assert steplaw.check(mine.LION, fast.Lion, case=first)
    assert steplaw.check(mine.ROWS, mine.rows, choices={"floor": "added"}, case=first)
    assert not steplaw.check(mine.ROWS, mine.rows, case=first, shrink=False)


def contracts():
    for update, mean in {"nearest": 1, "master": 0.98, "compensated": 0.98}.items():
        p = np.ones(4, ml_dtypes.bfloat16)
        sgd = optim.SGD([p], lr=0.001, precision={"update": update}, seed=1)
        for _ in range(20):
            sgd.step([np.ones_like(p)])
        assert round(p.astype(float).mean(), 2) == mean
    sgd = optim.SGD([weights := [1.0]], lr=1)
    sgd.step([[4.0]], grad_scale=8.0)
    sgd.step([[4.0]], found_inf=True)
    assert weights == [0.5]

    Path("test_it.py").write_text(TESTS)
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout
    flags = "--dtype bfloat16 --mix float32 --precision update=nearest --case rule/first-step"
    assert command(f"check sgd steplaw.fast:SGD {flags}")[0] == 0


def libraries():
    for module in (optim, fast):
        for name in ["NAdam", "RAdam", "Adamax", "Adadelta", "Lion", "Lamb", "Adafactor", "Muon"]:
            matrix = np.ones((2, 2), np.float32)
            optimizer = getattr(module, name)([matrix], lr=0.125)
            optimizer.step([np.eye(2, dtype=np.float32)])
            assert matrix[0, 0] < matrix[0, 1] <= 1
            assert pickle.loads(pickle.dumps(optimizer)).save()["steps"] == [1]
    for template, file in {"rust": "kernel.rs", "cuda": "kernel.cu", "triton": "kernel.py"}.items():
        assert command(f"init {template} {template} --rule adamw")[0] == 0
        assert Path(template, file).exists()


def audits():
    import torch

    class Mine(torch.optim.Optimizer):
        def __init__(self, params, share):
            super().__init__(params, {"rate": 0.5})
            self.share = share

        @torch.no_grad()
        def step(self):
            for p in self.param_groups[0]["params"]:
                self.state[p]["first"] = 0.5 * self.state[p].get("first", 0) + p.grad
                p -= self.share * self.param_groups[0]["rate"] * self.state[p]["first"]

    def audited(build, **keywords):
        param = torch.nn.Parameter(torch.ones(300))
        param.grad = torch.ones(300)
        optimizer = build([param])
        with steplaw.audit(optimizer, raises=False, **keywords) as run:
            for _ in range(3):
                optimizer.step()
        return run

    where = {"state": {"momentum_buffer": "first"}, "options": {"lr": "rate", "momentum": 0.5}}
    run = audited(lambda params: Mine(params, 1), rule="sgd", choices={}, **where)
    assert run.finding is None and 0 < run.resolution < 1 and isinstance(run.unseen, list)
    finding = audited(lambda params: Mine(params, 2), rule="sgd", **where).finding
    assert (finding.step, finding.parameter, finding.quantity) == (1, 0, "param")
    assert (finding.cell, finding.expected, finding.got, finding.rank) == ((0,), 0.5, 0, None)

    run = audited(torch.optim.NAdam, budget=10, precision={"compute": "float32"})
    assert run.finding is None and 0 < run.coverage < 1 and run.unbounded == 0
    assert all(share < 0.25 for share in run.lost.values())
    assert steplaw.check("sgd", "torch.optim:SGD", device="cpu", case="rule/first-step")


if __name__ == "__main__":
    Path("mine.py").write_text(MINE)
    globals()[sys.argv[1]]()
