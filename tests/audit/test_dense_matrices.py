"""Muon's weights, on real gradients."""

from functools import partial

import pytest

import steplaw
from tests.audit.optimizers import audited, parameters, torch

pytestmark = pytest.mark.live
nn = torch.nn
A, B, C = 3.4445, -4.775, 2.0315


def as_first_published(x):
    gram = x @ x.T
    return A * x + (B * gram + C * gram @ gram) @ x


def by_horner(x):
    gram = x @ x.T
    return A * x + gram @ (B * x + C * (gram @ x))


class Muon(torch.optim.Optimizer):
    def __init__(self, params, iteration, dtype=torch.bfloat16, lr=0.02):
        options = {"lr": lr, "momentum": 0.95, "weight_decay": 0.1, "nesterov": True}
        options |= {"eps": 1e-7, "ns_steps": 5, "ns_coefficients": (A, B, C)}
        super().__init__(params, options)
        self.iteration, self.dtype = iteration, dtype

    @torch.no_grad()
    def step(self):
        lr = self.param_groups[0]["lr"]
        for p in self.param_groups[0]["params"]:
            buffer = self.state[p].setdefault("momentum_buffer", torch.zeros_like(p))
            buffer.mul_(0.95).add_(p.grad, alpha=0.05)
            is_tall, x = len(p) > len(p.T), (0.05 * p.grad + 0.95 * buffer).to(self.dtype)
            x = (x.T if is_tall else x) / x.norm().clamp(min=1e-7)
            for _ in range(5):
                x = self.iteration(x)
            p.mul_(1 - lr * 0.1)
            p.add_(x.T if is_tall else x, alpha=-lr * max(1, len(p) / len(p.T)) ** 0.5)


RIGHT = {
    "stock": partial(torch.optim.Muon, lr=0.02),
    "as first published": partial(Muon, iteration=as_first_published),
    "by Horner": partial(Muon, iteration=by_horner),
    "in float32": partial(Muon, iteration=as_first_published, dtype=torch.float32),
}


@pytest.mark.parametrize("form", RIGHT)
def test_a_right_form_passes_200_steps_of_a_transformer(form):
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(32, 2, 64, dropout=0, batch_first=True)
    model = nn.Sequential(nn.Embedding(16, 32), layer, nn.Linear(32, 16))
    optimizer = RIGHT[form]([p for p in layer.parameters() if p.ndim == 2])
    with steplaw.audit(optimizer, rule="muon") as run:
        for _ in range(200):
            tokens = torch.randint(16, (4, 8))
            model.zero_grad()
            nn.functional.cross_entropy(model(tokens).mT, tokens.roll(1, 1)).backward()
            optimizer.step()
    assert run.checked == 200 and all(each < 0.5 for each in run.resolutions.values())


@pytest.mark.parametrize("form", RIGHT)
def test_a_right_form_passes_on_gradients_of_rank_1(form):
    params = parameters((64, 64), (24, 100), (100, 24), (1, 30), (3, 3))
    factors = [(torch.randn(len(p)), torch.randn(len(p.T))) for p in params]
    optimizer = RIGHT[form](params)
    with steplaw.audit(optimizer, rule="muon") as run:
        for step in range(12):
            for p, (left, right) in zip(params, factors, strict=True):
                p.grad = torch.randn(()) * torch.outer(left.sign() if step > 6 else left, right)
            optimizer.step()
    assert run.checked == 12


def moving(change):
    class Changed(torch.optim.Muon):
        @torch.no_grad()
        def step(self):
            p = self.param_groups[0]["params"][-1]
            before = p.clone()
            super().step()
            p.copy_(before + change(p - before))

    return Changed


@pytest.mark.parametrize(
    ("shape", "times"),
    [((32, 48), 0), ((32, 48), -1), ((32, 48), 100), ((256, 512), 0.8), ((256, 512), 1.2)],
)
def test_a_wrong_move_fails_at_once(shape, times):
    run = audited(moving(lambda move: times * move)(parameters(shape), lr=0.02), steps=1)
    assert (run.finding.step, run.finding.quantity) == (1, "param")
    assert "rounding has lost" not in str(run)


def test_noise_at_right_angles_to_the_move_fails():
    noisy = moving(lambda move: move + 3 * move.std() * torch.randn_like(move))
    run = audited(noisy(parameters((64, 128)), lr=0.02, weight_decay=0), steps=1)
    assert "its move differs from the rule's by 3" in str(run.finding)


def test_under_a_budget_matrices_take_turns():
    params = parameters(*[(32, 32)] * 3)
    run = audited(moving(lambda move: -move)(params, lr=0.02), steps=3, budget=1024)
    assert (run.finding.step, run.finding.parameter, run.coverage) == (3, 2, 1)
