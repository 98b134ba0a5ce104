"""Other choices of a rule, as explanations of what a subject did."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache

from steplaw.oracle.case import Run
from steplaw.oracle.judging.judge import fits
from steplaw.oracle.rule import CheckedRule, Fault
from steplaw.oracle.running.subject import Offer
from steplaw.rules.rule import Rule

Choices = Mapping[str, str]


@cache
def dialect_faults(rule: CheckedRule) -> list[Fault]:
    """Every other set of choices, the nearest first."""
    changes = (_changes(rule, each) for each in rule.dialects())
    return [_as_fault(rule, each) for each in sorted(filter(None, changes), key=len)]


def _changes(rule: Rule, chosen: Choices) -> dict[str, str]:
    return {name: value for name, value in chosen.items() if value != rule.chosen[name]}


def _as_fault(rule: CheckedRule, changes: Choices) -> Fault:
    ids = [rule.released_ids.get(f"{n}-{v}", f"{n}-{v}") for n, v in changes.items()]
    text = ", and ".join(rule.open_choices[name].values[value] for name, value in changes.items())
    clause = rule.open_choices[next(iter(changes))].clause
    return Fault("+".join(ids), text, clause, choices=changes)


def matching_dialects(rule: CheckedRule, offer: Offer, runs: Sequence[Run]) -> list[Choices]:
    """Those that allow every run. Choices that the offer leaves no room for are not varied."""
    evidence, matching = list(runs), list[Choices]()
    for chosen in rule.dialects(_may_be_on(rule, offer)):
        fault = Fault("", "", "", choices=chosen)
        against = next((r for r in evidence if not fits(rule, r.case, r.trace, fault)), None)
        if against:
            evidence.remove(against)
            evidence.insert(0, against)  # it is likely to rule out the next too
        else:
            matching.append(chosen)
    return matching


def undecided(rule: CheckedRule, offer: Offer, matching: Sequence[Choices]) -> dict[str, list[str]]:
    """For each choice that the subject leaves open, the values that it cannot tell apart."""
    on, values = _may_be_on(rule, offer), {}
    for name, choice in rule.open_choices.items():
        seen = [value for value in choice.values if any(each[name] == value for each in matching)]
        values[name] = seen if choice.needs in (None, *on) else list(choice.values)
    return {name: each for name, each in values.items() if len(each) > 1}


def namings(
    rule: CheckedRule, offer: Offer, matching: Iterable[Choices], subject: str
) -> list[tuple[float, Rule]]:
    """The ways to select any of these dialects, each with a cost that is less for the clearer.

    A library's rule is for that library's subjects, and else only where it saves two choices.
    """
    on, found = _may_be_on(rule, offer), []
    told = [name for name, choice in rule.open_choices.items() if choice.needs in (None, *on)]
    held = rule.assumed.keys() - {*offer.options, *offer.fixed}
    for chosen in matching:
        for named in rule.relatives or [rule]:
            if all(named.assumed[name] == rule.assumed[name] for name in held):
                selected = named.choose(**{name: chosen[name] for name in told})
                library = "" if named.page == named.name else named.name.partition(".")[2]
                cost = 0 if not library else -0.5 if library in subject.lower() else 1.5
                found.append((len(selected.requested) + cost, selected))
    return sorted(found, key=lambda each: each[0])


def _may_be_on(rule: Rule, offer: Offer) -> Collection[str]:
    held = {**rule.assumed, **offer.fixed}
    return [o.name for o in rule.options if o.name in offer.options or held.get(o.name) != o.off]
