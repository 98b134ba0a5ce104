"""The rules that the oracle knows: one registration each, with its options and known faults."""

from difflib import get_close_matches

from steplaw.catalog import (
    adagrad,
    adam,
    regression,
    rmsprop,
    sgd,
    sgd_dialects,
    storm,
    storm_caffe2,
)
from steplaw.oracle.errors import CheckError
from steplaw.oracle.rule import Rule

RULES: dict[str, Rule] = {
    rule.name: rule
    for module in (sgd, sgd_dialects, storm, storm_caffe2, regression, adam, adagrad, rmsprop)
    for rule in module.RULES
}


def rule_named(name: str) -> Rule:
    if name not in RULES:
        close = get_close_matches(name.lower(), RULES, n=1)
        hint = f"did you mean {close[0]}?" if close else f"the rules are {', '.join(RULES)}"
        raise CheckError(f"there is no rule {name!r}; {hint}")
    return RULES[name]
