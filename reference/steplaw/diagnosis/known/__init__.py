"""The faults that have a name. A rule needs no entry here: most of them follow from any rule."""

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from importlib.resources import files
from typing import Any

from steplaw.diagnosis.hypothesis import Hypothesis
from steplaw.diagnosis.known import counts, gradients, options, regression, state
from steplaw.diagnosis.sites import editable
from steplaw.numbers.formats import BFLOAT16, FLOAT16, FLOAT32, Format
from steplaw.rules import sgd
from steplaw.rules.options import Values
from steplaw.rules.rule import Rule

_SECTIONS = {
    "sgd": ("sgd", "descent"),
    "sgd.executorch": ("sgd", "descent"),
    "sgd.tape": ("descent",),
}
_DETOURS = state.DETOURS | gradients.DETOURS | regression.DETOURS


@cache
def known_faults(rule: Rule, fmt: Format) -> tuple[Hypothesis, ...]:
    """In the order of preference, where several give the same results."""
    narrower = [each for each in (FLOAT32, FLOAT16, BFLOAT16) if each.precision < fmt.precision]
    sections = () if rule.is_own else _SECTIONS.get(rule.family, (rule.family,))
    of_family = [
        *options.other_choices(rule),
        *(x for name in sections for x in listed(name, rule)),
    ]
    if rule.name == "sgd.executorch":  # it has no choices, but a subject may make PyTorch's
        of_family = list(
            map(_with_pytorchs_step, [*options.other_choices(rule, sgd.SGD), *of_family])
        )
    is_given_gradients = not rule.setting_keywords
    return (
        *listed("any", rule),
        *of_family,
        *sorted([*options.of_options(rule, narrower), *counts.of_count(rule)], key=_is_rare),
        *state.of_state(rule),
        *(listed("gradients", rule) if is_given_gradients else ()),
        *(map(gradients.rounded_to, narrower) if is_given_gradients else ()),
        *state.of_precision(rule, narrower),
    )


def _is_rare(fault: Hypothesis) -> bool:
    """A beta of 1 divides by zero just as a count of 0 does, which is the usual fault."""
    return fault.id in ("beta1-is-one", "beta2-is-one")


def listed(section: str, rule: Rule) -> Iterator[Hypothesis]:
    """A section of faults.toml."""
    for key, entry in _table().get(section, {}).items():
        fields = {"clause": "the-update", **entry}
        replaced = (editable(rule).replacing(*pair) for pair in entry.get("edits", {}).items())
        fields["edits"] = {site: text for edits in replaced for site, text in edits.items()}
        fields["options"] = partial(_evaluated, entry["options"]) if "options" in entry else None
        yield Hypothesis(key.partition(".")[0], detour=_DETOURS.get(f"{section}/{key}"), **fields)


@cache
def _table() -> dict[str, dict[str, dict[str, Any]]]:
    return tomllib.loads(files(__name__).joinpath("faults.toml").read_text("utf-8"))


def _evaluated(expressions: Mapping[str, str], values: Values) -> Values:
    return {**values, **{name: eval(text, {}, values) for name, text in expressions.items()}}


def _with_pytorchs_step(fault: Hypothesis) -> Hypothesis:
    needs_it = {"lr", "decay"} & fault.choices.keys()
    return replace(fault, around_step=lambda _: sgd.step) if needs_it else fault
