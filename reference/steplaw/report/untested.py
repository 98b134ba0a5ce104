"""What a check has left untested, in words."""

import math
from collections.abc import Iterator, Sequence

from steplaw.cases.check import Check
from steplaw.cases.checks import checks_of
from steplaw.cases.domain import Domain
from steplaw.cases.narrowing import MOST_ADDED_CELLS, REMOVALS
from steplaw.cases.plan import Plan
from steplaw.judging.evidence import Evidence, rounded_up
from steplaw.report.describe import as_text
from steplaw.rules.rule import Rule
from steplaw.running.subject import SCALING, Offer

MOST_REASONS, LONGEST_REASON = 4, 2000
WIDTH, MARGIN = 100, " " * 6

# How the entries begin that name something which the subject lacks.
_OPTIONS = "options not offered:"
_CONFIGURE = "changing options between steps (configure):"
_SAVE = "resuming (save and load)"
_STATE = "state values (state):"
_GROUPS = "parameter groups (add_group)"
_ONE_GROUP = "changing one group's options"
_SCALING = "loss scaling"
_SPARSE = "sparse gradients (step_sparse)"
_LACKS = (_OPTIONS, _CONFIGURE, _SAVE, _STATE, _GROUPS, _ONE_GROUP, _SCALING, _SPARSE)


def in_few_lines(entries: Sequence[str]) -> Iterator[str]:
    """What a subject lacks is no news to its author, so it is gathered in one entry."""
    lacks = [each.replace(_OPTIONS, "the options") for each in entries if each.startswith(_LACKS)]
    if lacks:
        yield from packed("not tested, since the subject lacks it:", lacks, MARGIN)
    yield from (f"not tested: {each}" for each in entries if not each.startswith(_LACKS))


def packed(label: str, items: Sequence[str], margin: str) -> list[str]:
    """The items between semicolons, in lines that break only there."""
    lines = [f"{label} {items[0]}"]
    for item in items[1:]:
        lines[-1] += ";"
        if len(lines[-1]) + len(item) < WIDTH - 1:
            lines[-1] += f" {item}"
        else:
            lines.append(margin + item)
    return lines


def not_tested(plan: Plan, offer: Offer, evidence: Evidence) -> Iterator[str]:
    yield from dict.fromkeys(_not_offered(plan.rule, offer).values())
    yield from offer.remarks
    yield from _not_taken(plan.rule)
    if plan.rule.read_from:
        code = as_text(plan.rule.read_from)
        yield f"the rule itself: it was read from the code of {code}, and shares its mistakes"
    elif plan.rule.is_own:
        yield "the rule itself: it is your own, and has no independent spec behind it"
    if hidden := [name for name, is_shown in evidence.state_shown.items() if not is_shown]:
        yield f"state that state() does not show: {', '.join(hidden)}"
    if evidence.undecided:
        yield _of_unknown_grouping(min(evidence.undecided))
    if evidence.resolves_only_decay:
        yield "moves without weight decay: the resolution may be that of the decay alone"
    if plan.quick:
        left_out = (check.id for check in checks_of(plan.rule) if check.heavy)
        yield f"left out of a quick run: {', '.join(left_out)}"
    if plan.only:
        yield f"everything but {as_text(plan.only)}"
    if offer.takes_sparse and (plan.precision or plan.mix):
        yield "sparse gradients under --precision or --mix"
    yield from _outside_of(plan.domain)
    groups = list(evidence.unsupported.values())
    for group in groups[:MOST_REASONS]:
        case, stop = group[0]
        why = as_text(stop.message, LONGEST_REASON)
        yield f"{len(group)} unsupported, first in {case.id}: {why}"
    if rest := sum(map(len, groups[MOST_REASONS:])):
        yield f"{rest} more unsupported cases"


def reasons_by_check(plan: Plan, offer: Offer, evidence: Evidence) -> dict[str, str]:
    """For each suite in which no case was judged."""
    lacks = _not_offered(plan.rule, offer)
    stops = {case.check: stop for group in evidence.unsupported.values() for case, stop in group}

    def reason(check: Check) -> str:
        if check.id in stops:
            return f"unsupported: {as_text(stops[check.id].message)}"
        if evidence.not_judged[check.id]:
            return "none of its cases could have failed"
        if check.feature in plan.domain.lacks:
            return REMOVALS[check.feature].words
        return lacks.get(check.needs, "it has no case within what the subject offers")

    return {check.id: reason(check) for check in plan.checks if not evidence.judged[check.id]}


def _of_unknown_grouping(resolution: float) -> str:
    finest = rounded_up(resolution)
    how = f", which shows a relative error of {finest:.0%} in every move" if finest else ""
    return (
        f"the iteration's bits, which no grouping known here gives: it was held to the bound{how}"
    )


def _not_taken(rule: Rule) -> Iterator[str]:
    """What the rule itself leaves out."""
    kinds = [] if rule.takes_empty else ["empty tensors"]
    if rule.ranks:
        hints = (f" (--choose {name})" for name, each in rule.open_choices.items() if each.ranks)
        ranks = " or ".join(map(str, sorted(rule.ranks)))
        kinds.append(f"tensors of other than {ranks} dimensions{''.join(hints)}")
    if rule.copies_parameter:
        yield "a caller who writes to a parameter: the rule starts from a copy of it"
    if kinds:
        yield f"what the rule does not step: {', '.join(kinds)}"


def _outside_of(domain: Domain) -> Iterator[str]:
    for name, removal in REMOVALS.items():
        if name in domain.without:
            yield f"{removal.words} (--without {name})"
    if domain.cells > 1:
        yield f"sizes that are not a multiple of {domain.cells}"
    if domain.smallest_side:
        longer = f"those that it would take over {MOST_ADDED_CELLS:,} cells to lengthen"
        yield f"tensors with a side under {domain.smallest_side}, and {longer}"
    if domain.largest_aspect < math.inf:
        yield f"matrices with one side over {domain.largest_aspect:g} times the other"


def _not_offered(rule: Rule, offer: Offer) -> dict[str, str]:
    """By what is lacking, as `Check.needs` names it."""
    lines = {}
    names = [option.name for option in rule.options if option.name not in rule.unused_options]
    if missing := [name for name in names if name not in {*offer.options, *offer.fixed}]:
        lines["options"] = f"{_OPTIONS} {', '.join(missing)}"
    if offer.fixed:
        lines["values"] = f"other values of: {', '.join(offer.fixed)}"
    changeable = [o.name for o in rule.options if o.changeable and o.name in offer.options]
    if frozen := [name for name in changeable if name not in offer.changeable]:
        lines["configure"] = f"{_CONFIGURE} {', '.join(frozen)}"
    if not offer.saves:
        lines["save"] = _SAVE
    if not offer.has_instances:
        lines["instances"] = "two instances that are alive at once, which the protocol cannot carry"
    if not offer.shows_state and rule.cell_state:
        what = "state values, which steplaw does not read here:" if offer.is_of_library else _STATE
        lines["state"] = f"{what} judged only by their effect on later steps"
    if any(check.needs == "add_group" for check in checks_of(rule)):
        if offer.group_options is None:
            lines["add_group"] = _GROUPS
        elif not offer.configures_groups:
            lines["add_group"] = f"{_ONE_GROUP} (configure with a keyword `group`)"
    lacking = sorted(SCALING - offer.scaling, reverse=True)
    if lacking and any(check.needs in SCALING for check in checks_of(rule)):
        words = f"{_SCALING} (step with the keywords {' and '.join(lacking)})"
        lines |= dict.fromkeys(lacking, words)
    if rule.takes_sparse and not offer.takes_sparse:
        lines["step_sparse"] = _SPARSE
    if offer.longest_run:
        lines["long runs"] = f"runs of more than {offer.longest_run} steps"
    return lines
