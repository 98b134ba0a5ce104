"""The rules that have only the faults that several rules share."""

from collections.abc import Iterator

from steplaw.catalog import common
from steplaw.oracle.rule import Fault, update_of
from steplaw.rules import BUILT_IN
from steplaw.rules.rule import Rule


def _faults(rule: Rule) -> Iterator[Fault]:
    update, options = update_of(rule.step), {option.name for option in rule.options}
    decay = common.decay_faults(update, "weight-decay")
    yield from decay if "maximize" in options else common.without("decay-maximized", decay)
    if "count" in rule.choices:
        yield from common.without("count-shared", common.counter_faults(update, "the-update"))
    if "eps" in options:
        yield common.eps_underflow(update)


KNOWN: dict[str, dict[str, object]] = {
    name: {"faults": tuple(_faults(BUILT_IN[name]))}
    for name in ("nadam", "radam", "adamax", "adadelta", "lion", "lamb", "adafactor")
}
