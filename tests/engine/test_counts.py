"""Whose steps `t` counts, in every rule that has one."""

import numpy as np
import pytest

from steplaw import fast, optim
from steplaw.rules import BUILT_IN
from tests.oracle.judging import fails

COUNTS = {"own": [4, 2, 1], "shared": [4, 4, 4], "group": [4, 4, 2]}
WITH_A_COUNT = [n for n, rule in BUILT_IN.items() if rule.class_name and "count" in rule.choices]


def test_every_rule_that_reads_or_shows_a_count_has_the_choice():
    for rule in BUILT_IN.values():
        if not rule.setting_keywords and (rule.uses.count or rule.counters):
            assert rule.open_choices["count"].values.keys() == COUNTS.keys(), rule.name


@pytest.mark.parametrize("module", [optim, fast])
@pytest.mark.parametrize("count", COUNTS)
def test_the_optimizers_count_as_chosen(module, count):
    p, g = [np.zeros(1) for _ in range(3)], np.ones(1)
    optimizer = module.NAdam.dialect(count=count)(p[:2])
    optimizer.step([g, None])
    optimizer.step([g, g])
    optimizer.add_group(p[2:])
    optimizer.step([g, None, None])
    optimizer.step([g, g, g])
    assert [each["step"] for each in optimizer.state()] == COUNTS[count]
    products = [each["mu_product"].item() for each in optimizer.state()]
    assert len(set(products)) == len(set(COUNTS[count]))


@pytest.mark.slow
@pytest.mark.parametrize("name", WITH_A_COUNT)
def test_the_oracle_tells_the_three_apart(name):
    rule = BUILT_IN["muon.optax" if name == "muon" else name]
    of_rule = getattr(fast, BUILT_IN[name].class_name)
    subject = of_rule.dialect(rule.name, count="group")
    cases = "behaviour/late-group", "behaviour/changing-groups/*added-late", "behaviour/late-grad*"
    for count in COUNTS:
        assert fails(rule.choose(count=count), subject, "float32", cases) == (count != "group")
