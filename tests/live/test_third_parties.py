"""Other people's PyTorch optimizers and functions, with no line of glue."""

from importlib import import_module

import pytest

import steplaw
from steplaw.rules import BUILT_IN
from tests.live import test_named_dialects, test_newer_libraries
from tests.oracle.judging import fails

torch = pytest.importorskip("torch")
timm = pytest.importorskip("tools.findings.timm_optim")
pytestmark = pytest.mark.live

# What `identify` says of each. It is checked with the same words.
CLASSES = {
    f"{timm.__name__}:AdamWLegacy": "adamw",
    f"{timm.__name__}:NAdamW": "nadam.timm",
    f"{timm.__name__}:RAdamLegacy": "radam.timm",
    f"{timm.__name__}:Lion": "lion.timm",
    f"{timm.__name__}:Lamb": "lamb.timm --with max_grad_norm=None",
    f"{timm.__name__}:Adafactor": "adafactor.timm",
    f"{timm.__name__}:RMSpropTF": "rmsprop.timm",
    f"{timm.__name__}:SGDW": "sgd --choose decay=decoupled",
    f"{timm.__name__}:Muon": "muon.timm",
    "transformers:Adafactor": "adafactor.transformers --with relative_step=False",
}


@pytest.mark.parametrize("name", CLASSES)
def test_identify_names_it_and_it_conforms(name):
    found = steplaw.identify(name, jobs=0)
    assert found and " ".join(found.arguments) == CLASSES[name], str(found)
    how = {"choices": found.choices, "keywords": found.keywords, "quick": True, "jobs": 0}
    report = steplaw.check(found.rule, name, **how)
    assert report, report


def test_every_named_dialect_is_checked_against_its_library():
    checked = {words.split()[0] for words in CLASSES.values()}
    checked |= {*test_named_dialects.SUBJECTS, *test_newer_libraries.SUBJECTS}
    assert {name for name, rule in BUILT_IN.items() if not rule.class_name} <= checked


@pytest.mark.parametrize(("rule", "keywords"), [("adamw", {}), ("sgd", {"foreach": False})])
def test_pytorchs_function_conforms(rule, keywords):
    report = steplaw.check(rule, f"torch.optim.{rule}:{rule}", keywords=keywords, jobs=0)
    assert report, report
    assert report.tested["behaviour/many-parameters"] and report.tested["behaviour/counters"]


def test_pytorchs_fused_function_takes_loss_scaling():
    adamw = import_module("torch.optim.adamw").adamw
    assert not fails("adamw", adamw, "float32", "behaviour/s[ck]*", {"fused": True})


def test_optimi_counts_by_group():
    optimi = pytest.importorskip("optimi")
    for count in ("group", "shared"):
        rule, how = BUILT_IN["adamw"].choose(count=count), {"without": ("missing-gradients",)}
        verdict = fails(rule, optimi.AdamW, "float32", "*group*", {"triton": False}, **how)
        assert verdict == (count == "shared")


@pytest.mark.parametrize(
    ("rule", "use_muon", "found"), [("adamw", False, []), ("muon", True, ["gradient-overwritten"])]
)
def test_jordans_optimizer_takes_its_options_in_groups(rule, use_muon, found):
    how = {"keywords": {"use_muon": use_muon}, "choices": {"eps": "added"} if use_muon else {}}
    cases = "rule/later-steps behaviour/changing-groups behaviour/group-options"
    name = "muon:SingleDeviceMuonWithAuxAdam"
    report = steplaw.check(rule, name, case=cases, without=["missing-gradients"], jobs=0, **how)
    assert [each.id for each in report.failures] == found, report
    assert report.tested["behaviour/changing-groups"]


@torch.compile(dynamic=False, fullgraph=True)
def descend(p: torch.Tensor, g: torch.Tensor, lr_t: torch.Tensor, wd_t: torch.Tensor):
    p.sub_(lr_t.view(()) * (g + wd_t * p))


class InGroups(torch.optim.Optimizer):
    """It has no defaults, and reads one option only while it steps."""

    def __init__(self, param_groups):
        super().__init__(param_groups, {})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            assert group["kind"] == "descent"
            for p in (each for each in group["params"] if each.grad is not None):
                numbers = torch.tensor([group["lr"], self.decay_of(group)], dtype=p.dtype)
                descend(p, p.grad, *numbers)

    def decay_of(self, group):
        return group.get("weight_decay", 0.0)


class FirstGroupsDecay(InGroups):
    def decay_of(self, group):
        return super().decay_of(self.param_groups[0])


def test_options_and_keywords_go_into_every_group():
    how = {"keywords": {"kind": "descent"}, "case": "rule behaviour/*group*", "jobs": 0}
    report = steplaw.check("sgd", InGroups, **how)
    assert report and "options not offered: momentum, dampening" in report.not_tested[0]
    assert not steplaw.check("sgd", FirstGroupsDecay, **how)
    with pytest.raises(steplaw.CheckError, match="give --with kind=VALUE"):
        steplaw.check("sgd", InGroups, jobs=0)


def test_a_compiled_function_gets_0_d_tensors_and_says_that_it_ran_uncompiled():
    report = steplaw.check("sgd", descend, quick=True, jobs=0)
    assert report and any("torch.compile" in each for each in report.not_tested)
