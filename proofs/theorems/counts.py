"""Whose steps `t` counts."""

from collections.abc import Callable

from sympy import symbols

from proofs.provers.identities import equal
from proofs.theorem import Claims, by_sympy
from spec.histories import count_of
from steplaw.rules import BUILT_IN, counts

_RULES = [name for name, rule in BUILT_IN.items() if rule.class_name and "count" in rule.choices]


def _as_if_joined(count: str, has_gradient: bool, has_joined: bool) -> bool:
    return counts.advances(count, has_gradient, True)


@by_sympy(*_RULES, control="a group counts the steps before it was added", advances=_as_if_joined)
def counts_equal_spec(advances: Callable[[str, bool, bool], bool] = counts.advances) -> Claims:
    """Under each value of `count`, the steps at which the optimizers and the oracle add 1 to `t`
    give it the value that the spec does. By induction: for any steps before the parameter's group
    is added, and any gaps in its gradients afterwards."""
    gradients, steps, earlier = symbols("gradients steps earlier")
    for count in counts.MEANINGS:
        choices = {"count": count}
        yield equal([count_of(choices, 0, 0, 0)], [0])
        t = count_of(choices, gradients, steps, earlier)
        for has_gradient, has_joined in ((False, False), (False, True), (True, True)):
            after = gradients + int(has_gradient), steps + 1, earlier + int(not has_joined)
            added = int(advances(count, has_gradient, has_joined))
            yield equal([t + added], [count_of(choices, *after)])
