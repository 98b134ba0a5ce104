"""A function that steps a tensor or lists of them. steplaw keeps its state."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from steplaw.errors import CheckError, WrongRuleError
from steplaw.numbers.codes import Code
from steplaw.rules.rule import Rule
from steplaw.subjects import peers
from steplaw.subjects.adapter import Adapter
from steplaw.subjects.devices.placement import Placement
from steplaw.subjects.functions.arguments import Arguments, is_step_function
from steplaw.subjects.functions.stepping import Stepper
from steplaw.subjects.keywords import Keywords


def adapter(
    rule: Rule, name: str, target: object, given: Mapping[str, object], placement: Placement
) -> Adapter | None:
    if not (callable(target) and is_step_function(target, placement.mapped)):
        if placement.mapped:
            raise CheckError(f"--map places the arguments of a step function, and {name} is none")
        return None
    if rule.setting_keywords:
        raise WrongRuleError(f"{rule.name} makes its own gradients, so its subject is a class")
    if isinstance(placement.state, Code):
        raise CheckError("steplaw keeps no quantized state for a function: write a class that does")
    function = peers.uncompiled(target)
    arguments = Arguments(rule, name, target, given, placement.mapped)
    library = replace(placement, arrays=placement.arrays or arguments.annotated_library).library()
    return Adapter(
        partial(Stepper, rule, function, arguments, library, placement.state),
        arguments.keywords,
        Keywords(takes_any=True),
        shows_state=bool(arguments.shown_state),
        is_of_library=False,
        scaling=arguments.scaling,
        remarks=() if function is target else (peers.UNCOMPILED,),
        library=library,
        synonyms=arguments.options,
        understood=arguments.understood(),
    )
