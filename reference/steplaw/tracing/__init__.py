"""Reads the formula of an optimizer from its code, so that any optimizer can serve as a rule."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeAlias

from steplaw.errors import CheckError
from steplaw.loading import name_of
from steplaw.rules.lookup import looked_up, rule_named
from steplaw.rules.rule import Rule
from steplaw.tracing.shown import Shown

__all__ = ["RuleName", "Shown", "read", "rule_of", "show"]

LONGEST_READING = 120  # seconds

# A built-in rule's name, a `Rule`, an optimizer, or "file.py:NAME" or "module:NAME" for either.
RuleName: TypeAlias = str | Rule | Callable[..., object]


def show(
    subject: str | Callable[..., object],
    *,
    against: RuleName | None = None,
    choices: Mapping[str, str] | None = None,
    keywords: Mapping[str, object] | None = None,
) -> Shown:
    """Reads the update that an optimizer's code computes, and confirms it beside that code.

    With `against`, it compares that with a rule, in the dialect of `choices`. `keywords` fixes some
    of the optimizer's. Raises `CheckError` if the code cannot be read.
    """
    if choices and against is None:
        raise CheckError("choices are those of the rule to compare with, and none is given")
    rule = None if against is None else rule_of(against, choices)
    return read(subject, keywords or {}, rule, names_rule=True)


def rule_of(rule: RuleName, choices: Mapping[str, str] | None = None) -> Rule:
    """An optimizer stands for the formula that is read from it."""
    if isinstance(rule, Rule):
        return rule_named(rule, choices)
    return rule_named(looked_up(rule, lambda: read(rule, {}).rule), choices)


def read(
    subject: str | Callable[..., object],
    keywords: Mapping[str, object],
    against: Rule | None = None,
    *,
    names_rule: bool = False,
    defaults: Mapping[str, object] | None = None,
    seconds: float = LONGEST_READING,
) -> Shown:
    """In another process, since the code's modules are changed meanwhile.

    `defaults` take the place of the constructor's.
    """
    import cloudpickle

    rule: object = None
    if against:
        rule = replace(against) if against.is_own else (against.name, against.requested)
    try:
        asked = name_of(subject), subject, dict(keywords), dict(defaults or {}), rule, names_rule
        request = cloudpickle.dumps(asked)
        done = subprocess.run(
            [sys.executable, "-m", "steplaw.tracing"],
            input=request,
            capture_output=True,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            timeout=seconds,
        )
        answer = pickle.loads(done.stdout) if done.stdout else "the process that ran it has died"
    except subprocess.TimeoutExpired:
        answer = f"it takes more than {seconds:g} seconds"
    except (pickle.PicklingError, TypeError) as error:
        answer = f"it cannot be sent to another process: {error}"
    if not isinstance(answer, Shown):
        raise CheckError(f"cannot read the formula of {name_of(subject)}: {answer}")
    return answer
