"""Optimizers as real runs have them: sparse, factored, partly quantized, or of two rules."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import steplaw
from steplaw.auditing import well_known
from tests.audit.optimizers import assert_passed, audited, last, parameters, spoiled, torch

pytestmark = pytest.mark.live
nn = torch.nn


def one_cell(optimizer):
    last(optimizer).view(-1)[3] += 0.5


@pytest.mark.filterwarnings("ignore:Sparse invariant")
@pytest.mark.parametrize("budget", [None, 200])
@pytest.mark.parametrize(
    ("name", "options"), [("SGD", {}), ("SGD", {"momentum": 0.9}), ("Adagrad", {})]
)
def test_a_sparse_embedding_is_judged_beside_a_dense_head(name, options, budget):
    def run(cls):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Embedding(50, 8, sparse=True), nn.Linear(8, 1))
        optimizer = cls(list(model.parameters())[::-1], lr=0.1, **options)
        with steplaw.audit(optimizer, model=model, raises=False, budget=budget) as audit:
            for _ in range(6):
                optimizer.zero_grad()
                model(torch.randint(50, (90,))).square().mean().backward()  # rows repeat
                optimizer.step()
        return audit

    right = run(getattr(torch.optim, name))
    assert (right.checked, right.findings, right.unseen) == (6, [], [])
    assert all(right.resolutions.values()) and len(right.resolutions) == 3
    wrong = run(spoiled(getattr(torch.optim, name), one_cell, at=3)).finding
    assert (wrong.step, wrong.label, wrong.cell) == (3, "parameter 2 (0.weight)", (0, 3))


TIMM = "tools.findings.timm_optim"
FACTORED = {"lr": 0.01, "relative_step": False}
WELL_KNOWN = [
    ("transformers.optimization:Adafactor", FACTORED),
    ("transformers.optimization:Adafactor", FACTORED | {"scale_parameter": False}),
    ("bitsandbytes.optim:AdamW8bit", {}),
    ("torchao.optim:AdamW8bit", {}),
    ("torchao.optim:Adam8bit", {}),
    ("optimi:AdamW", {"lr": 0.01}),
    ("lion_pytorch:Lion", {"weight_decay": 0.1}),
    (f"{TIMM}:AdamWLegacy", {}),
    (f"{TIMM}:NAdamW", {}),
    (f"{TIMM}:Lion", {"weight_decay": 0.1}),
    (f"{TIMM}:SGDW", {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.1}),
    (f"{TIMM}:RMSpropTF", {"momentum": 0.9}),
    (f"{TIMM}:Adafactor", {"lr": 0.01}),
    (f"{TIMM}:Lamb", {"max_grad_norm": None}),
    ("muon:SingleDeviceMuon", {}),
]


def class_named(name):
    module, attribute = name.split(":")
    return getattr(pytest.importorskip(module), attribute)


@pytest.mark.parametrize(("name", "options"), WELL_KNOWN)
def test_a_well_known_class_names_its_own_rule(name, options):
    cls, shapes = class_named(name), [(32, 32), (20, 48)]
    assert_passed(right := audited(cls(parameters(*shapes), **options)))
    assert all("learnt" in each for each in right.unseen) and all(right.resolutions.values())
    wrong = audited(spoiled(cls, one_cell, at=3)(parameters(*shapes), **options))
    assert wrong.finding.step == 3


def test_each_well_known_class_is_tried_there():
    tried = {id(well_known.entry_of(class_named(name))) for name, _ in WELL_KNOWN}
    assert tried == set(map(id, well_known._CLASSES.values()))


def test_an_option_that_no_rule_has_is_refused():
    optimizer = class_named(f"{TIMM}:NAdamW")(parameters(), caution=True)
    with pytest.raises(steplaw.CheckError, match=r"NAdamW with caution=True"):
        steplaw.audit(optimizer)


@pytest.mark.parametrize("shape", [(8, 8), (4, 6)])
def test_a_mapping_that_does_not_fit_is_never_a_finding(shape):
    optimizer = class_named("transformers.optimization:Adafactor")(parameters(shape), **FACTORED)
    swapped = {"row_var": "exp_avg_sq_col", "col_var": "exp_avg_sq_row"}
    run = audited(optimizer, rule="adafactor.transformers", state=swapped)
    assert (run.finding, run.checked) == (None, 0), str(run)
    assert ("does not hold it" if shape == (8, 8) else "[6]") in str(run)


def test_quantized_state_is_judged_beside_32_bit_state():
    bnb = pytest.importorskip("bitsandbytes")

    def run(cls):
        params = parameters((64, 128), (64, 128))
        manager = bnb.optim.GlobalOptimManager.get_instance()
        manager.initialize()
        manager.override_config(params[0], "optim_bits", 32)
        manager.register_parameters(params)
        optimizer = cls(params)
        audit = audited(optimizer)
        manager.initialize()
        return audit, [optimizer.state[p]["state1"].dtype for p in params]

    right, dtypes = run(bnb.optim.AdamW8bit)
    assert dtypes == [torch.float32, torch.uint8] and (right.checked, right.unseen) == (5, [])
    # That is where bitsandbytes misses the nearest code.
    assert right.finding.parameter == 1 and right.finding.quantity.startswith("exp_avg")
    shifted = spoiled(bnb.optim.AdamW8bit, lambda o: o.param_groups[0]["params"][0].add_(1e-5))
    assert run(shifted)[0].finding.parameter == 0


@pytest.mark.parametrize("rule", [None, ["muon", "adamw"]])
def test_each_group_has_its_own_rule(rule):
    def run(cls):
        matrix, bias = parameters((32, 48), (9,))
        groups = [{"params": [matrix], "use_muon": True}, {"params": [bias], "use_muon": False}]
        optimizer = cls(groups)
        with steplaw.audit(optimizer, rule=rule, raises=False) as audit:
            for _ in range(5):
                matrix.grad, bias.grad = torch.randn(32, 48), torch.randn(9)
                optimizer.step()
        return audit

    cls = class_named("muon:SingleDeviceMuonWithAuxAdam")
    assert_passed(right := run(cls))
    assert len(right.resolutions) == 2 and all(right.resolutions.values())
    wrong = run(spoiled(cls, one_cell, at=3)).finding
    assert (wrong.rule, wrong.step, wrong.parameter) == ("adamw", 3, 1)


class Doubles(torch.optim.SGD):
    def __init__(self, params, **others):
        super().__init__(params, lr=0.5)
        self.defaults |= others
        self.param_groups[0] |= others

    def step(self):
        super().step()
        super().step()


@pytest.mark.parametrize(
    "others",
    [{"lambda": 1}, {"lr-scale": 2.0}, {"sizes": [1]}, {"a=print('crafted'), b": 0}],
    ids=str,
)
def test_a_reproducer_runs_whatever_the_options_are_called(others, capsys):
    script = audited(Doubles(parameters(), **others), rule="sgd").finding.reproducer.script()
    with pytest.raises(AssertionError):
        exec(script, {})
    assert capsys.readouterr().out == ""


def test_there_is_no_reproducer_for_an_option_that_cannot_be_written():
    run = audited(Doubles(parameters(), folder=Path("runs")), rule="sgd")
    assert run.finding and run.finding.reproducer is None


IN_MAIN = """
import torch, steplaw

FACTOR = 2

class Alone(torch.optim.SGD):
    def step(self):
        self.param_groups[0]["params"][0].mul_(2)

class NeedsItsModule(torch.optim.SGD):
    def step(self):
        self.param_groups[0]["params"][0].mul_(FACTOR)

for cls in (NeedsItsModule, Alone):
    p = torch.ones(2)
    p.grad = torch.ones(2)
    with steplaw.audit(optimizer := cls([p]), raises=False) as run:
        optimizer.step()
    assert (run.finding.reproducer is None) == (cls is NeedsItsModule)
print(run.finding.reproducer.script())
"""


def test_a_class_in_main_is_written_into_the_reproducer_or_there_is_none(tmp_path):
    (tmp_path / "train.py").write_text(IN_MAIN)
    run = partial(subprocess.run, capture_output=True, text=True, check=True)
    with pytest.raises(AssertionError):
        exec(run([sys.executable, tmp_path / "train.py"]).stdout, {})
