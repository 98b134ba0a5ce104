"""A function that steps one tensor, in place or by returning it. steplaw keeps its state."""

from collections.abc import Mapping
from functools import partial

from steplaw.errors import CheckError, WrongRuleError
from steplaw.numbers.codes import Code
from steplaw.rules.rule import Rule
from steplaw.subjects.adapter import Adapter
from steplaw.subjects.devices.placement import Placement
from steplaw.subjects.functions.arguments import Arguments, names_a_gradient
from steplaw.subjects.functions.stepping import Stepper
from steplaw.subjects.keywords import Keywords


def adapter(
    rule: Rule, name: str, target: object, given: Mapping[str, object], placement: Placement
) -> Adapter | None:
    if not names_a_gradient(target):
        return None
    if rule.setting_keywords:
        raise WrongRuleError(f"{rule.name} makes its own gradients, so its subject is a class")
    if isinstance(placement.state, Code):
        raise CheckError("steplaw keeps no quantized state for a function: write a class that does")
    arguments, library = Arguments(rule, name, target, given), placement.library()
    return Adapter(
        partial(Stepper, rule, target, arguments, library, placement.state),
        arguments.keywords,
        Keywords(takes_any=True),
        shows_state=bool(arguments.shown_state),
        scaling=arguments.scaling,
        library=library,
        synonyms=arguments.options,
        understood=arguments.understood(),
    )
