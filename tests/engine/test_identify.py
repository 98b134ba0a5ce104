import json

import pytest

import steplaw
from steplaw import fast
from steplaw.catalog import RULES
from tests.depth import one_in
from tests.engine.test_offers import Plain
from tests.rules import WITH_A_CLASS, fast_twin
from tests.subjects.wrong_sgd import DecaySignFlipped


@pytest.mark.parametrize("rule", one_in(8, (name for name in WITH_A_CLASS if name != "sgd.tape")))
def test_each_rule_is_recognized(rule):
    found = steplaw.identify(fast_twin(rule))
    assert found
    assert found.rule == rule and RULES[rule].profile_names[0] in found.profiles


@pytest.mark.exhaustive
def test_rules_that_cannot_be_told_apart_are_all_named():
    found = steplaw.identify(Plain)
    assert found.rule == "sgd"
    assert set(found.also_matches) == {"sgd.tape", "sgd.executorch", "sgd.keras", "sgd.onnx"}


@pytest.mark.exhaustive
def test_a_dialect_is_found_under_another_rules_keywords():
    class Ported(fast.KerasSGD):
        def __init__(self, params, lr, momentum, weight_decay):
            super().__init__(params, lr, momentum, weight_decay=weight_decay)

        configure = None

    assert steplaw.identify(Ported).rule == "sgd.keras"


@pytest.mark.slow
def test_a_wrong_subject_gets_the_nearest_rule_and_the_first_difference():
    found = steplaw.identify(DecaySignFlipped)
    assert not found
    assert (found.rule, found.difference.id) == ("sgd", "weight-decay-sign")
    assert f"DecaySignFlipped, case={found.difference.cases[0]!r})" in found.difference.again
    assert json.loads(found.to_json())["matches"] is False


@pytest.mark.exhaustive
def test_other_rounding_gets_the_nearest_profile_and_the_first_difference():
    class Wide(Plain):
        def update(self, p, g):
            p[...] = p - self.lr * g.astype(float)

    found = steplaw.identify(Wide)
    assert found
    assert not found.profiles
    assert str(found).endswith("print(steplaw.check('sgd', Wide))")
    assert "which first differs in\n  bits/profiles/" in str(found)
