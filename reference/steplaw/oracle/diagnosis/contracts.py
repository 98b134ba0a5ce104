"""Causes for failures that only a contract on precision brings out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from steplaw.numbers.codes import CODES, Code
from steplaw.numbers.formats import FLOAT32, Format
from steplaw.numbers.precision import (
    COMPENSATED,
    MASTER,
    NEAREST,
    STOCHASTIC,
    TRUNCATED,
    Precision,
)
from steplaw.oracle.case import Run
from steplaw.oracle.diagnosis.localizing import leaves_cells_alone
from steplaw.oracle.diagnosis.traits import traits_of
from steplaw.oracle.judging import symptoms as kinds
from steplaw.oracle.judging.contracts import keeps
from steplaw.oracle.judging.symptoms import FailedRun
from steplaw.oracle.rule import CheckedRule, Fault

MOST_EVIDENCE = 12  # failures, and as many runs that passed

_UPDATES = {
    NEAREST: ("small-moves-lost", "it rounds to nearest, so moves below half an ulp are lost"),
    TRUNCATED: ("store-truncates", "the store truncates: it always rounds toward zero"),
    MASTER: ("keeps-master", "it keeps a wider copy of the parameter, as under update=master"),
    COMPENSATED: ("keeps-compensation", "it carries small moves over, as under update=compensated"),
    STOCHASTIC: ("rounds-at-random", "it rounds at random, as under update=stochastic"),
}
_OCCASIONS = {
    "resume": "across save and load",
    "save": "across a save",
    "groups": "when there are several groups",
    "change": "when an option changes",
    "gap": "across a step without a gradient",
}


def is_of_contract(rule: CheckedRule, failure: FailedRun) -> bool:
    """Whether the subject might have passed here, had it claimed less or another code."""
    declared = failure.case.precision
    if not declared:
        return False
    return _follows_quantizing(failure) or keeps(rule, _least(declared, failure), [failure])


def contract_cause(
    rule: CheckedRule, failures: Sequence[FailedRun], passed: Sequence[Run]
) -> Fault | None:
    """One that accounts for all these failures. `passed` are runs that tell contracts apart."""
    declared, fmt = failures[0].case.precision, _format_of(failures[0])
    evidence = [*_sample(failures), *_sample(passed)]
    # A few roundings of any kind might have been random ones.
    is_long = any(rule.check_of(each.case).statistic for each in failures)
    for other, fault in _other_contracts(declared, fmt):
        if other.update == STOCHASTIC and declared.update != STOCHASTIC and not is_long:
            continue
        if other != declared and keeps(rule, other, evidence):
            return fault
    where = _circumstances(rule, failures, passed)
    kind = failures[0].symptom.kind
    if kind in kinds.STATISTICAL_KINDS:
        return Fault(kind.id, kind.text + where, kind.clause)
    if declared.code and all(map(_follows_quantizing, failures)):
        text = f"the quantized state is not what {declared.code.name} stores"
        if any(map(_is_in_a_first_move, failures)):
            text = (
                "a step is wrong only where its state is quantized, as when it uses what it stores"
            )
        return Fault("quantized-state-wrong", text, "precision#quantized-state")
    if declared.update and keeps(rule, replace(declared, update=None), _sample(failures)):
        text = f"the parameter is not stored as update={declared.update} demands{where}"
        if declared.update in (MASTER, COMPENSATED):
            text = f"small moves are not all kept, as update={declared.update} demands{where}"
        return Fault("update-not-kept", text, "precision#update")
    return None


def too_imprecise(rule: CheckedRule, failures: Sequence[FailedRun], passed: Sequence[Run]) -> Fault:
    """All that can be said of failures that a lesser claim would have spared."""
    declared, where = failures[0].case.precision, _circumstances(rule, failures, passed)
    if declared.state and keeps(rule, replace(declared, state=None), _sample(failures)):
        text = f"its results are not those of state={declared.words['state']}"
        return Fault(
            "state-not-kept", f"{text}, though right for another format", "precision#state"
        )
    claim = " and ".join(f"{key}={word}" for key, word in declared.words.items() if key != "grad")
    text = f"its errors are larger than {claim} allows{where}"
    return Fault("contract-not-kept", text, "precision#compute")


def _least(declared: Precision, failure: FailedRun) -> Precision:
    """A state that is narrower than its parameter is no claim, but an admission."""
    state = declared.state
    if isinstance(state, Format) and state.holds(_format_of(failure)):
        state = None
    return replace(declared, compute=None, update=None, state=state)


def _format_of(failure: FailedRun) -> Format:
    return failure.case.format_of(failure.symptom.parameter)


def _follows_quantizing(failure: FailedRun) -> bool:
    code, param = failure.case.precision.code, failure.case.params[failure.symptom.parameter or 0]
    is_skipped = _is_in_a_first_move(failure) and leaves_cells_alone(failure)
    return bool(code and code.takes(param.values.size)) and not is_skipped


def _is_in_a_first_move(failure: FailedRun) -> bool:
    is_first = failure.case.steps_through(failure.symptom.operation) == 1
    return is_first and failure.symptom.kind is not kinds.WRONG_STATE


def _sample(runs: Sequence[Run]) -> list[Run]:
    """The first of each check, and then the cheapest."""
    firsts = list({run.case.check: run for run in reversed(runs)}.values())
    others = sorted((run for run in runs if run not in firsts), key=lambda run: run.case.cost)
    return sorted([*firsts, *others[:MOST_EVIDENCE]], key=lambda run: run.case.cost)


def _other_contracts(declared: Precision, fmt: Format) -> Iterator[tuple[Precision, Fault]]:
    for update, (id, text) in _UPDATES.items():
        if declared.update or update == TRUNCATED:
            yield replace(declared, update=update), Fault(id, text, "precision#update")

    def in_state(id: str, text: str, state: Format | Code) -> tuple[Precision, Fault]:
        return replace(declared, state=state), Fault(id, text, "precision#state")

    for other in (fmt, FLOAT32) if declared.state else ():
        yield in_state(f"state-in-{other.name}", f"the state is stored in {other.name}", other)
    if (code := declared.code) is None:
        return
    changes: dict[str, dict[str, Any]] = {
        f"its blocks have {block} cells, not {code.block}": {"block": block}
        for block in (32, 64, 128, 256, 512, 1024, 2048, 4096)
    }
    changes |= {
        "a whole tensor has one scale": {"block": 1 << 40, "takes_short_block": True},
        "small tensors are quantized too": {"fewest_cells": 1},
        f"a tensor of just {code.fewest_cells} cells is not quantized": {
            "fewest_cells": code.fewest_cells + 1
        },
        "it differs in whether a tensor with a short last block is quantized": {
            "takes_short_block": not code.takes_short_block
        },
        "state that is never negative is stored with the signed table": {"unsigned": code.signed},
    }
    for text, change in changes.items():
        yield in_state("code-differs", text, replace(code, **change))
    for each in CODES.values():
        yield in_state("other-code", f"the state is quantized as by {each.name}", each)


def _circumstances(rule: CheckedRule, failures: Sequence[FailedRun], passed: Sequence[Run]) -> str:
    """What all the failures have, and some run that passed has not."""
    failing = [traits_of(rule, each.case) for each in failures]
    passing = [traits_of(rule, each.case) for each in passed]
    found = [
        f"when {name} is on"
        for name in failing[0].switches
        if all(name in each.switches for each in failing)
        and any(name not in each.switches for each in passing)
    ]
    for mark, words in _OCCASIONS.items():
        if all(mark in each.marks for each in failing) and any(
            mark not in p.marks for p in passing
        ):
            found.append(words)
    if all(any(not g.values.any() for g in each.case.gradients()) for each in failures):
        found.append("at a step whose gradient is zero")
    formats = set(map(_format_of, failures))
    if len(formats) == 1 and len({p.values.dtype for p in failures[0].case.params}) > 1:
        found.append(f"in {formats.pop().name}")
    return f", {found[0]}" if found else ""
