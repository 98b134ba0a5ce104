"""The built-in rules, for tests that go over them."""

from steplaw import fast
from steplaw.catalog import RULES

# The other names are sets of these rules' choices.
WITH_A_CLASS = {name: rule for name, rule in RULES.items() if rule.class_name}


def fast_twin(name):
    rule = RULES[name]
    if rule.class_name:
        return getattr(fast, rule.class_name)
    return getattr(fast, RULES[rule.family].class_name).dialect(name)
