"""The cases of the regression rule."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import TypeAlias

import numpy as np

from steplaw.cases import around, edges, reductions, search, sequences
from steplaw.cases.builder import Builder, Data, Switches, labelled
from steplaw.cases.case import Case, Configure, Operation, Resume, Step, Values
from steplaw.cases.check import ACCURACY, BEHAVIOUR, BITS, EDGES, RULE, Check
from steplaw.cases.following import positions

Placement: TypeAlias = list[list[int]]

STEP = Step((None,))
PAIR: Placement = [[0], [1]]
EVEN: Placement = [[0, 1], [2, 3]]
FULL: dict[str, Placement] = {
    "pair": PAIR,
    "even": EVEN,
    "one-owner": [[0, 1, 2, 3]],
    "uneven": [[0], [1, 2, 3]],
    "scattered": [[3, 0], [2], [1]],
}
WITH_EMPTY: dict[str, Placement] = {
    "first": [[], [0, 1, 2, 3]],
    "last": [[0, 1], [2, 3], []],
    "middle": [[0], [], [], [1, 2, 3]],
}


def _case(
    b: Builder,
    label: str,
    options: Values,
    placement: Placement,
    operations: Iterable[Operation],
    data: Data | None = None,
    rows: int = 3,
) -> Case:
    """Without `data`, on numbers that leave little to round."""
    width = sum(map(len, placement))
    inputs = data((rows, width)) if data else b.cast(b.rng.choice([-2, -1, 1], (rows, width)))
    weights, targets = ((data or b.integers)((n,)) for n in (width, rows))
    setting = {"inputs": inputs, "targets": targets, "placement": placement}
    return b.case(label, options, [weights], operations, setting=setting, dyadic=data is None)


def _modes(b: Builder) -> list[Switches]:
    return [on for on in b.combinations if len(on) < 2]


def _stateful(b: Builder) -> list[Switches]:
    return _modes(b)[1:]


@np.errstate(all="ignore")
def _while_exact(b: Builder, case: Case) -> Case:
    for count, position in enumerate(positions(b.rule, case)):
        if np.any(position.params[0].cells.error) and not case.options["adagrad"]:
            return replace(case, operations=case.operations[: max(count, 1)])
    return case


def _exact(b: Builder, steps: int) -> Iterator[Case]:
    for on, (name, placement), variant in product(_modes(b), FULL.items(), (0, 1)):
        options = b.dyadic_options(on, variant)
        case = _case(b, labelled(on, name, variant), options, placement, [STEP] * steps)
        yield _while_exact(b, replace(case, about=on))


def realistic(b: Builder) -> Iterator[Case]:
    wide: Placement = [list(range(0, 37, 2)), list(range(1, 37, 2))]
    spread = b.fmt.max_exponent // 8
    for on, placement, exponent in product(_modes(b), (PAIR, wide), (0, -spread, spread)):
        label = labelled(on, len(placement[0]), f"2^{exponent}")
        case = _case(b, label, b.realistic_options(on), placement, [STEP] * 4, b.scaled(exponent))
        yield case
        zero = replace(case.params[0], values=b.zeros(case.params[0].values.shape))
        yield replace(case, id=f"{label}.zero", params=(zero,))


def special_values(b: Builder) -> Iterator[Case]:
    values = (*edges.NON_FINITE, 0.0, -0.0, b.fmt.smallest_subnormal, b.fmt.largest)
    for on, value, where in product(_stateful(b), values, ("weights", "inputs", "targets")):
        label = labelled(on, f"{where}={value:.3g}")
        case = _case(b, label, b.dyadic_options(on), EVEN, [STEP] * 2)
        case.setting.get(where, case.params[0].values).flat[0] = value
        yield replace(case, dyadic=False)
    for on in _stateful(b):
        case = _case(
            b, labelled(on, "unused-coordinate"), b.realistic_options(on), PAIR, [STEP] * 2
        )
        case.setting["inputs"][:, 0] = 0
        yield replace(case, dyadic=False)


def learning_rates(b: Builder) -> Iterator[Case]:
    for on, rate in product(_modes(b), (0.0, -0.0, math.nan, math.inf, -0.125)):
        options = {**b.dyadic_options(on), "lr": rate}
        yield replace(_case(b, labelled(on, rate), options, PAIR, [STEP] * 2), dyadic=False)


def epochs(b: Builder) -> Iterator[Case]:
    for on, rows in product(_modes(b), (1, 2, 5)):
        options, steps = b.realistic_options(on), [STEP] * (2 * rows + 2)
        yield _case(b, labelled(on, rows), options, EVEN, steps, b.normal, rows)
    yield _case(b, "long", b.realistic_options(()), PAIR, [STEP] * 270, b.normal, rows=261)


def changed_options(b: Builder) -> Iterator[Case]:
    for on, option in product(_stateful(b), b.rule.options):
        if option.changeable:
            operations: list[Operation] = [STEP, Configure({option.name: option.dyadic[1]}), STEP]
            yield _case(b, labelled(on, option.name), b.dyadic_options(on), EVEN, operations)


def _paused(pause: Operation, at: int) -> list[Operation]:
    return [*[STEP] * at, pause, STEP, STEP]


def resume(b: Builder) -> Iterator[Case]:
    for on, name, at in product(_stateful(b), ("pair", "even", "scattered"), range(5)):
        operations = _paused(Resume(), at)
        yield _case(b, labelled(on, name, at), b.dyadic_options(on), FULL[name], operations)
    for on, pause in product(_stateful(b), sequences.PAUSES):
        label, options = labelled(on, type(pause).__name__.lower()), b.realistic_options(on)
        yield _case(b, label, options, EVEN, [STEP, pause] * 4 + [STEP], b.normal)


def new_owners(b: Builder) -> Iterator[Case]:
    placements = {name: each for name, each in FULL.items() if each is not PAIR}
    for on, old, new in product(_stateful(b), placements, placements):
        if old != new:
            operations = _paused(Resume({"placement": placements[new]}), 2)
            label = labelled(on, old, new)
            yield _case(b, label, b.dyadic_options(on), placements[old], operations)


def empty_shares(b: Builder) -> Iterator[Case]:
    on = _stateful(b)[0]
    for name, placement in WITH_EMPTY.items():
        runs: dict[str, tuple[Placement, list[Operation]]] = {
            "": (placement, [STEP] * 4),
            "resumed": (placement, _paused(Resume(), 2)),
            "filled": (placement, _paused(Resume({"placement": EVEN}), 2)),
            "emptied": (EVEN, _paused(Resume({"placement": placement}), 1)),
        }
        for label, (start, operations) in runs.items():
            yield _case(b, labelled(on, name, label), b.dyadic_options(on), start, operations)


def sizes(b: Builder) -> Iterator[Case]:
    for owners, width in ((12, 30), (3, 300)):
        placement = [list(range(owner, width, owners)) for owner in range(owners)]
        options = b.realistic_options(_stateful(b)[0], 2)
        label = f"{owners}x{width}"
        yield _case(b, label, options, placement, [STEP] * 2, b.normal)
        yield _case(b, f"{label}.resumed", options, placement, _paused(Resume(), 1), b.normal)


def long_sums(widths: Iterable[int], b: Builder) -> Iterator[Case]:
    """The products have one sign, so that each adds to the residual."""
    for width in widths:
        weights = reductions.sparse_weight(b, (width,), is_rising=True)
        inputs = b.cast(np.sign(weights.astype(float))[None] / 4)
        placement = [each.tolist() for each in np.split(np.arange(width), [width // 9])]
        setting = {"inputs": inputs, "targets": b.zeros((1,)), "placement": placement}
        yield b.case(str(width), b.realistic_options(()), [weights], [STEP], setting=setting)


def two_instances(b: Builder) -> Iterator[Case]:
    for on in _stateful(b):
        case = _case(b, labelled(on), b.dyadic_options(on), EVEN, [STEP] * 3)
        yield replace(case, neighbour=b.dyadic_options(on, 1))


def profiles(b: Builder) -> Iterator[Case]:
    placement: Placement = [[6, 0, 3], [1, 5], [2, 4]]
    for on in _modes(b):
        yield _case(b, labelled(on), b.realistic_options(on), placement, [STEP] * 6, b.normal)


def probes(b: Builder, on: Switches, options: Values) -> Iterator[Case]:
    for name in ("scattered", "uneven"):
        yield _case(b, labelled(on, name), options, FULL[name], [STEP] * 5, b.moderate)


CHECKS = (
    Check(RULE, "first-step", lambda b: _exact(b, steps=1), "the-update", tells_rules_apart=True),
    Check(RULE, "later-steps", lambda b: _exact(b, steps=4), "the-update", tells_rules_apart=True),
    Check(
        ACCURACY,
        "realistic",
        realistic,
        "conformance#the-error-bound",
        tells_rules_apart=True,
        is_ordinary=True,
    ),
    replace(reductions.OF_LONG_SUMS[0], cases=partial(long_sums, reductions.LONG_SUMS)),
    replace(reductions.OF_LONG_SUMS[1], cases=partial(long_sums, [reductions.LONGEST_SUM])),
    Check(EDGES, "special-values", special_values, "ieee-edge-cases"),
    Check(EDGES, "learning-rates", learning_rates, "ieee-edge-cases"),
    Check(BEHAVIOUR, "epochs", epochs, "the-cursor"),
    Check(
        BEHAVIOUR,
        "changed-options",
        changed_options,
        "conformance#changing-options",
        needs="configure",
        tells_rules_apart=True,
    ),
    Check(BEHAVIOUR, "resume", resume, "resuming", needs="save"),
    Check(BEHAVIOUR, "new-owners", new_owners, "resuming", needs="save"),
    Check(BEHAVIOUR, "empty-shares", empty_shares, "empty-shares"),
    Check(BEHAVIOUR, "sizes", sizes, "the-residual"),
    replace(around.OF_TWO_INSTANCES, cases=two_instances),
    search.CHECK,
    Check(BITS, "profiles", profiles, "rounding-profiles", tells_rules_apart=True),
)
