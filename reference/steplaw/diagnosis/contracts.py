"""Causes for failures that only a contract on precision brings out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from steplaw.cases.case import Run
from steplaw.diagnosis.circumstances import leaves_cells_alone
from steplaw.diagnosis.evidence import sample
from steplaw.diagnosis.hypothesis import Explanation, Hypothesis
from steplaw.diagnosis.traits import traits_of
from steplaw.judging import symptoms as kinds
from steplaw.judging.symptoms import FailedRun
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
from steplaw.rules.rule import Rule

_UPDATES = {
    NEAREST: ("small-moves-lost", "it rounds to nearest, so moves below half an ulp are lost"),
    TRUNCATED: ("store-truncates", "the store truncates: it always rounds toward zero"),
    MASTER: ("keeps-master", "it keeps small moves as a wider copy would, as under update=master"),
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


def keeps(rule: Rule, precision: Precision, runs: Iterable[Run]) -> bool:
    """Whether the runs are right under that contract, in place of their own."""
    other = Explanation(rule, (Hypothesis("", "", "", contract=lambda _: precision),))
    return all(map(other.reproduces, runs))


def is_of_contract(rule: Rule, failure: FailedRun) -> bool:
    """Whether it is about storing: the subject might have passed, had it claimed less."""
    declared = failure.case.precision
    if failure.symptom.kind in kinds.STATISTICAL_KINDS:
        return True
    if not declared:
        return False
    return _follows_quantizing(failure) or keeps(rule, _least(declared, failure), [failure])


def other_contracts(failure: FailedRun, has_long_runs: bool) -> Iterator[Hypothesis]:
    declared = failure.case.precision
    for update, (id, text) in _UPDATES.items():
        # A few roundings of any kind might have been random ones.
        is_possible = has_long_runs or update != STOCHASTIC
        if update != declared.update and is_possible and (declared.update or update == TRUNCATED):
            yield Hypothesis(id, text, "precision#update", contract=partial(replace, update=update))
    for id, text, state in _other_states(declared, _format_of(failure)):
        if state != declared.state:
            yield Hypothesis(id, text, "precision#state", contract=partial(replace, state=state))


def broken_claim(rule: Rule, failures: Sequence[FailedRun], passed: Sequence[Run]) -> Hypothesis:
    """Where no other contract fits: which claim these failures break, and where they do."""
    declared, where = failures[0].case.precision, _circumstances(rule, failures, passed)
    kind, some = failures[0].symptom.kind, sample(rule, failures)
    if kind in kinds.STATISTICAL_KINDS:
        return Hypothesis(kind.id, kind.text + where, kind.clause)
    if declared.code and all(map(_follows_quantizing, failures)):
        text = f"the quantized state is not what {declared.code.name} stores"
        if any(map(_is_in_a_first_move, failures)):
            text = "a step is wrong where its state is quantized, even before any has been stored"
        return Hypothesis("quantized-state-wrong", text, "precision#quantized-state")
    if declared.update and keeps(rule, replace(declared, update=None), some):
        text = f"the parameter is not stored as update={declared.update} demands{where}"
        if declared.update in (MASTER, COMPENSATED):
            text = f"small moves are not all kept, as update={declared.update} demands{where}"
        return Hypothesis("update-not-kept", text, "precision#update")
    if declared.state and keeps(rule, replace(declared, state=None), some):
        text = f"its results are not those of state={declared.words['state']}{where}"
        return Hypothesis("state-not-kept", text, "precision#state")
    claim = " and ".join(f"{key}={word}" for key, word in declared.words.items() if key != "grad")
    text = f"its errors are larger than {claim} allows{where}"
    return Hypothesis("contract-not-kept", text, "precision#compute")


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


def _other_states(declared: Precision, fmt: Format) -> Iterator[tuple[str, str, Format | Code]]:
    if declared.state:
        yield from (
            (f"state-in-{x.name}", f"the state is stored in {x.name}", x) for x in (fmt, FLOAT32)
        )
    if (code := declared.code) is None:
        return
    codes = {
        f"its blocks have {block} cells, not {code.block}": replace(code, block=block)
        for block in (32, 64, 128, 256, 512, 1024, 2048, 4096)
    }
    codes |= {
        "a whole tensor has one scale": replace(code, block=1 << 40, takes_short_block=True),
        "small tensors are quantized too": replace(code, fewest_cells=1),
        f"a tensor of just {code.fewest_cells} cells is not quantized": replace(
            code, fewest_cells=code.fewest_cells + 1
        ),
        "it differs in whether a tensor with a short last block is quantized": replace(
            code, takes_short_block=not code.takes_short_block
        ),
        "state that is never negative is stored with the signed table": replace(
            code, unsigned=code.signed
        ),
    }
    yield from (("code-differs", text, other) for text, other in codes.items())
    yield from (("other-code", f"the state is quantized as by {x.name}", x) for x in CODES.values())


def _circumstances(rule: Rule, failures: Sequence[FailedRun], passed: Sequence[Run]) -> str:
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
