"""Tensors of many blocks, in full and under a budget."""

import tracemalloc

import numpy as np
import pytest

import steplaw
from steplaw.auditing import snapshot, tensors, transition
from tests.audit.optimizers import (
    assert_passed,
    audited,
    last,
    parameters,
    spoiled,
    start_lazy_device,
    torch,
    train,
)

pytestmark = pytest.mark.live


@pytest.fixture
def small_blocks(monkeypatch):
    for module in (snapshot, tensors, transition):
        monkeypatch.setattr(module, "BLOCK_CELLS", 256)
    monkeypatch.setattr(snapshot, "_LARGE_CELLS", 64)


def adding_to(cells, at=1, cls=torch.optim.AdamW):
    return spoiled(cls, lambda o: last(o).put_(cells, last(o).take(cells) + 0.5), at)


@pytest.mark.parametrize("budget", [None, 0.5])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 2, 0)])
@pytest.mark.parametrize("name", ["AdamW", "NAdam"])
def test_blocks_follow_the_cells_whatever_the_strides(name, order, dtype, budget, small_blocks):
    [small, large] = parameters((7,), (3, 11, 37), dtype=dtype)
    large = large.detach().permute(order).requires_grad_()
    cls = adding_to(torch.tensor([300, 301, 1220]), at=4, cls=getattr(torch.optim, name))
    run = audited(cls([small, large], lr=0.1), steps=4, budget=budget)
    assert (run.wrong, run.finding.step, run.finding.parameter) == (1, 4, 1)
    cell = np.ravel_multi_index(run.finding.cell, large.shape)
    assert cell in (300, 301, 1220) if budget else (cell, run.finding.wrong_cells) == (300, 3)
    assert large.untyped_storage().resizable()


def test_blocks_and_budgets_on_another_device(small_blocks):
    start_lazy_device()
    for budget in (None, 100):
        param = torch.ones(600).to("lazy").requires_grad_()
        param.grad = torch.rand(600).to("lazy")
        optimizer = spoiled(torch.optim.SGD, lambda o: last(o)[-1:].add_(1))([param], lr=0.5)
        with steplaw.audit(optimizer, budget=budget, raises=False) as run:
            optimizer.step()
        assert run.finding.cell == (599,)


@pytest.mark.parametrize("shapes", [[(1 << 20,)], [(1 << 15,)] * 32])
def test_the_full_audit_keeps_one_copy(shapes, monkeypatch):
    for module in (snapshot, transition):
        monkeypatch.setattr(module, "BLOCK_CELLS", 1 << 16)
    optimizer = torch.optim.AdamW(parameters(*shapes), fused=True)
    audited(torch.optim.AdamW(parameters()))  # so that nothing is left to import
    tracemalloc.start()
    try:
        assert_passed(audited(optimizer, steps=3), 3)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    one_copy = 4 * 4 << 20  # the parameter, its gradient and two averages
    assert one_copy < peak < 1.75 * one_copy


SIZE = 200_000
ONE_PERCENT = {
    "scattered": torch.randperm(SIZE, generator=torch.Generator().manual_seed(0))[: SIZE // 100],
    "a run": torch.arange(77_000, 79_000),
    "a column": torch.arange(37, SIZE, 100),
    "one of each 128": torch.arange(100, SIZE - 64, 128),
    "the first cell": torch.tensor([0]),
    "the tail": torch.tensor([SIZE - 50]),
}


@pytest.mark.parametrize("cells", ONE_PERCENT)
def test_a_budget_finds_a_fault_in_one_percent_or_at_an_end_at_its_first_step(cells):
    optimizer = adding_to(ONE_PERCENT[cells], at=3)(parameters((9,), (2000, 100)))
    finding = audited(optimizer, steps=3, budget=2000).finding
    assert finding.step == 3 and finding.cells <= 2000 + 128
    assert 100 * finding.cell[0] + finding.cell[1] in ONE_PERCENT[cells]
    assert "judged cells are wrong" in str(finding)


def test_every_cell_gets_its_turn_and_the_coverage_says_when():
    judged, size = set(), 1001
    for cell in [64, 65, 500, 935, 936]:
        optimizer = adding_to(torch.tensor([cell]), cls=torch.optim.SGD)(parameters((size,)), lr=1)
        run = audited(optimizer, steps=9, budget=100)
        assert (run.wrong, run.finding.cell, run.coverage) == (1, (cell,), 1)
        judged.add(run.finding.step)
    assert len(judged) > 1
    run = audited(torch.optim.SGD(parameters((size,)), lr=1), steps=2, budget=100)
    assert run.coverage == (128 + 2 * 97) / size and "coverage 32.1% of the cells" in str(run)


def test_a_gradient_at_every_other_step_still_meets_every_cell():
    [param] = parameters((1000,))
    for cell in (300, 301):

        def change(optimizer, cell=cell):
            param[cell] += param.grad is not None

        optimizer = spoiled(torch.optim.SGD, change)([param], lr=1)
        with steplaw.audit(optimizer, budget=0.5, raises=False) as run:
            for step in range(4):
                param.grad = torch.ones(1000) if step % 2 else None
                optimizer.step()
        assert run.finding.cell == (cell,)


def test_a_budget_changes_no_bit_and_draws_no_random_number():
    alone = torch.optim.AdamW(parameters((3000,)))
    train(alone, 5)
    optimizer = torch.optim.AdamW(parameters((3000,)))
    assert audited(optimizer, budget=100).finding is None
    assert torch.equal(last(alone), last(optimizer))


def test_a_reproducer_is_made_of_the_judged_cells():
    cls = spoiled(torch.optim.AdamW, lambda o: last(o).mul_(1.001))
    assert audited(cls(parameters((50, 60))), steps=1, budget=10).finding.reproducer.cells == 1


def test_a_rule_with_norms_takes_whole_tensors_in_turn():
    shapes = [(4, 5)] * 3
    assert_passed(audited(torch.optim.Adafactor(parameters(*shapes)), steps=3, budget=25), 3)
    faulty = adding_to(torch.tensor([7]), cls=torch.optim.Adafactor)(parameters(*shapes))
    assert audited(faulty, steps=3, budget=25).finding.step == 3


@torch.compiler.set_stance("force_eager")
def test_quantized_state_is_picked_in_whole_blocks():
    cls = adding_to(torch.tensor([5119]), 6, pytest.importorskip("torchao.optim").AdamW8bit)
    run = audited(cls(parameters((5120,))), steps=6, rule="adamw", budget=1000)
    assert (run.wrong, run.finding.step, run.coverage) == (1, 6, 1)


def test_lost_updates_are_followed_under_a_budget():
    param = torch.ones(5000, dtype=torch.bfloat16, requires_grad=True)
    optimizer, param.grad = torch.optim.SGD([param], lr=1e-3), torch.ones_like(param)
    with steplaw.audit(optimizer, budget=50, precision={"update": "master"}, raises=False) as run:
        for _ in range(30):
            optimizer.step()
    assert run.finding.id == "update-not-kept"


@pytest.mark.parametrize("budget", [0, -1, 1.5, True, "all", float("nan")])
def test_a_bad_budget_is_refused(budget):
    with pytest.raises(steplaw.CheckError, match="budget must be"):
        steplaw.audit(torch.optim.SGD(parameters()), budget=budget)
