"""The built-in rules, for tests that go over them."""

from steplaw import fast, optim
from steplaw.rules import BUILT_IN

# The other names are sets of these rules' choices.
WITH_A_CLASS = {name: rule for name, rule in BUILT_IN.items() if rule.class_name}


def reference_of(name):
    return getattr(optim, BUILT_IN[name].class_name)


def fast_twin(name):
    rule = BUILT_IN[name]
    if rule.class_name:
        return getattr(fast, rule.class_name)
    return getattr(fast, BUILT_IN[rule.family].class_name).dialect(name)
