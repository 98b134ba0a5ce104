"""The cases that every rule gets, made from its definition alone."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from steplaw.cases import (
    accuracy,
    around,
    bits,
    edges,
    exact,
    given_shapes,
    groups,
    huge,
    muon,
    probes,
    products,
    quantized,
    random_rounding,
    reductions,
    regression,
    scaling,
    search,
    sequences,
    small_moves,
    sparse,
    storage,
    warm_up,
)
from steplaw.cases.builder import Builder, Shape, Switches
from steplaw.cases.case import Case
from steplaw.cases.check import BEHAVIOUR, LEVELS, Check
from steplaw.cases.ranks import reshaped_for
from steplaw.numbers.formats import Format
from steplaw.numbers.precision import UNDECLARED, Precision
from steplaw.rules.rule import Rule


@cache
def checks_of(rule: Rule) -> tuple[Check, ...]:
    if rule.setting_keywords:
        return regression.CHECKS
    uses, has_one_plain_gradient = (
        rule.uses,
        not (rule.takes_two_gradients or rule.writes_gradients),
    )
    general: list[tuple[Iterable[Check], object]] = [
        ([*exact.CHECKS, *accuracy.CHECKS], True),
        ([accuracy.AUTOMATIC_CHECK], rule.has_automatic_options),
        ([reductions.CHECK], uses.couples_cells and rule.takes_groups and not rule.takes_sparse),
        ([warm_up.OF_ACCURACY], uses.warm_up),
        ([*edges.CHECKS, *sequences.CHECKS], True),
        (
            [x for x in around.CHECKS if not rule.copies_parameter or x is not around.OF_WRITES],
            True,
        ),
        ([warm_up.OF_BEHAVIOUR], uses.warm_up),
        (groups.CHECKS, rule.takes_groups),
        ([groups.OF_COUNTS], rule.takes_groups and "count" in rule.choices),
        (scaling.CHECKS, has_one_plain_gradient),
        ([x for x in storage.CHECKS if rule.takes_empty or x is not storage.OF_EMPTY], True),
        ([huge.CHECK], not (uses.shapes or rule.ranks)),
        ([sparse.CHECK], rule.takes_sparse),
        # The subject takes longest over the counters, and by then there is most else to judge.
        ([search.CHECK, sequences.OF_COUNTERS], True),
        ([*small_moves.CHECKS, *random_rounding.CHECKS], True),
        ([quantized.CHECK, quantized.OF_DECADES, bits.CHECK], True),
    ]
    made_for_it: list[tuple[Iterable[Check], object]] = [
        ([muon.CHECK], rule.family == "muon" and not rule.is_own),
        (products.CHECKS, uses.products),
        (reductions.OF_LONG_SUMS, uses.couples_cells and not uses.products),
        ([given_shapes.CHECK], True),
    ]
    checks = [*(_suited(rule, each) for each in _wanted(general)), *_wanted(made_for_it)]
    return tuple(sorted(checks, key=lambda each: list(LEVELS).index(each.level.name)))


def _wanted(listed: list[tuple[Iterable[Check], object]]) -> list[Check]:
    return [check for some, is_wanted in listed if is_wanted for check in some]


def _suited(rule: Rule, check: Check) -> Check:
    is_thinned = rule.uses.iterates and not check.level.depends_on_format
    return products.thinned(check) if is_thinned else check


def probes_of(rule: Rule, fmt: Format, seed: int, also: Switches = ()) -> Iterator[Case]:
    """For each path that a kernel is likely to have, the plainest first, and for one more."""
    b = Builder(rule, fmt, seed, "")
    for on in dict.fromkeys([*b.paths, *(each for each in b.combinations if each == also)]):
        check = replace(probes.CHECK, cases=partial(probes.probes, on=on))
        yield from cases_of(rule, _suited(rule, check), fmt, seed)


def check_of(rule: Rule, case: Case) -> Check:
    return _check_named(rule, case.check)


@cache
def _check_named(rule: Rule, id: str) -> Check:
    """A stored case may come from a check that has since been renamed."""
    level, _, name = id.partition("/")
    unknown = Check(LEVELS.get(level, BEHAVIOUR), name, lambda builder: iter(()), "the-update")
    return next((check for check in (*checks_of(rule), probes.CHECK) if check.id == id), unknown)


def cases_of(
    rule: Rule,
    check: Check,
    fmt: Format,
    seed: int,
    search: int = 0,
    precision: Precision = UNDECLARED,
    shapes: Sequence[Shape] = (),
) -> Iterator[Case]:
    """They depend on no subject and on no other check, so an id always means the same case."""
    builder = Builder(rule, fmt, seed, check.id, search, precision, shapes)
    if not check.applies(precision, fmt):
        return
    for number, case in enumerate(check.cases(builder)):
        named = replace(warm_up.after_rest(case, rule.uses.rest), id=f"{check.id}/{case.id}")
        if rule.takes_empty or all(param.values.size for param in case.params):
            yield reshaped_for(rule, named, number % 2 == 0 and not check.keeps_shapes)
