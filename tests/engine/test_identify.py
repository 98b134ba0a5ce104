import json
import random
from inspect import Parameter, Signature

import numpy as np
import pytest

import steplaw
from steplaw import fast
from steplaw.rules import BUILT_IN
from steplaw.rules.lookup import rule_named
from tests.engine.test_offers import Plain
from tests.oracle.judging import fails
from tests.rules import WITH_A_CLASS, fast_twin
from tests.subjects.wrong_sgd import DecaySignFlipped

FAMILIES = [
    name for name in WITH_A_CLASS if BUILT_IN[name].choices and BUILT_IN[name].family == name
]


@pytest.mark.slow
@pytest.mark.parametrize("rule", [name for name in WITH_A_CLASS if name != "sgd.tape"])
def test_each_rule_is_recognized(rule):
    found = steplaw.identify(fast_twin(rule))
    assert found
    assert found.rule == rule and BUILT_IN[rule].profile_names[0] in found.profiles


def offering(base, keywords):
    """A class that takes only these of the keywords."""

    def build(self, params, **options):
        base.__init__(self, params, **options)

    named = [Parameter(name, Parameter.KEYWORD_ONLY) for name in keywords]
    first = [Parameter(name, Parameter.POSITIONAL_ONLY) for name in ("self", "params")]
    build.__signature__ = Signature([*first, *named])
    return type("Offering", (base,), {"__init__": build, "add_group": None})


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_any_choices_with_any_of_the_options_are_recognized(family):
    rule, rng = BUILT_IN[family], random.Random(family)
    chosen = rng.choice(list(rule.dialects()))
    optional = [x.keyword for x in rule.upstream_spellings if x.options[0] in rule.assumed]
    needed = [x.keyword for x in rule.upstream_spellings if x.keyword not in optional]
    keywords = [*needed, *rng.sample(optional, rng.randint(0, len(optional)))]
    subject = offering(fast_twin(family).dialect(**chosen), keywords)
    found = steplaw.identify(subject, jobs=0)
    assert found, f"{chosen}, {keywords}: {found}"
    assert not fails(
        rule_named(found.rule, found.choices), subject, "float32", "accuracy/realistic"
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "choices"),
    [("adadelta", {"count": "group"}), ("muon", {"correction": "momentum", "count": "shared"})],
)
def test_a_count_is_found_that_the_default_dialect_does_not_read(rule, choices):
    assert steplaw.identify(fast_twin(rule).dialect(**choices), jobs=0).choices == choices


@pytest.mark.slow
def test_a_function_is_tried_under_rules_that_use_fewer_options():
    def lion(p, g, exp_avg, lr, beta1, beta2, weight_decay, maximize=False):
        g = -g if maximize else g
        p *= 1 - lr * weight_decay
        p -= lr * np.sign(beta1 * exp_avg + (1 - beta1) * g)
        exp_avg[...] = beta2 * exp_avg + (1 - beta2) * g

    assert steplaw.identify(lion).arguments == ("lion",)


@pytest.mark.slow
def test_a_keyword_that_no_rule_knows_is_switched_off():
    class Clips(Plain):
        def __init__(self, params, lr, most=0.5, verbose=True):
            super().__init__(params, lr)
            self.most = most or np.inf

        def update(self, p, g):
            super().update(p, np.clip(g, -self.most, self.most))

    found = steplaw.identify(Clips)
    assert found and found.arguments == ("sgd", "--with", "most=None")


@pytest.mark.slow
def test_rules_that_cannot_be_told_apart_are_all_named():
    found = steplaw.identify(Plain)
    assert found.rule == "sgd"
    assert set(found.also_matches) == {"sgd.tape", "sgd.executorch", "sgd.keras", "sgd.onnx"}


@pytest.mark.slow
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


@pytest.mark.slow
def test_other_rounding_gets_the_nearest_profile_and_the_first_difference():
    class Wide(Plain):
        def update(self, p, g):
            p[...] = p - self.lr * g.astype(float)

    found = steplaw.identify(Wide)
    assert found
    assert not found.profiles
    assert str(found).endswith("print(steplaw.check('sgd', Wide))")
    assert "which first differs in\n  bits/profiles/" in str(found)
