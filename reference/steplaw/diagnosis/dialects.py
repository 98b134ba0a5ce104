"""The sets of choices under which a subject is right, and the clearest way to name each."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from steplaw.cases.case import Run
from steplaw.diagnosis.hypothesis import Explanation, Hypothesis
from steplaw.diagnosis.screen import WITNESS_CELLS, scored, witness_of
from steplaw.rules.lookup import input_of, relatives_of
from steplaw.rules.rule import Rule
from steplaw.running.subject import Offer

Choices = Mapping[str, str]

MOST_TRIED = 3  # sets of alike dialects


class Unclearness(NamedTuple):
    """A sort key. A library's rule is for its own subjects, or else must save two choices."""

    words: int
    is_of_another_library: bool
    lacks_subjects_library: bool


def as_explanation(rule: Rule, chosen: Choices) -> Explanation:
    return Explanation(rule, (Hypothesis("", "", "", choices=chosen),))


@np.errstate(all="ignore")
def alike_dialects(
    rule: Rule, among: Iterable[Choices], runs: Sequence[Run]
) -> list[list[Choices]]:
    """In sets that give the same results on these runs, rounding aside. The nearest come first."""
    witnesses = list(filter(None, (witness_of(rule, run, WITNESS_CELLS) for run in runs)))
    by_score: dict[float, list[Choices]] = {}
    for score, each in scored((as_explanation(rule, chosen) for chosen in among), witnesses):
        by_score.setdefault(score, []).append(each.choices)
    return list(by_score.values())[:MOST_TRIED]


class Referee:
    """Says under which choices every value of some runs is right."""

    def __init__(self, rule: Rule, runs: Iterable[Run]) -> None:
        self._rule, self._runs = rule, list(runs)

    def passes(self, chosen: Choices) -> bool:
        dialect = as_explanation(self._rule, chosen)
        against = next((run for run in self._runs if not dialect.reproduces(run)), None)
        if against:  # it is likely to rule out the next dialect too
            self._runs.sort(key=lambda run: run is not against)
        return against is None

    def passing(self, alike: list[Choices]) -> list[Choices]:
        """All or none, perhaps under another count: the screen may not have seen that choice."""
        if self.passes(alike[0]):
            return alike
        if "count" not in self._rule.choices:
            return []
        values = self._rule.open_choices["count"].values
        counts = [{"count": each} for each in values if each != alike[0]["count"]]
        right = [count for count in counts if self.passes({**alike[0], **count})]
        return [{**chosen, **count} for count in right for chosen in alike]


def undecided(rule: Rule, offer: Offer, referee: Referee) -> dict[str, list[str]]:
    """For each choice that the subject leaves open, the values that the runs cannot tell apart."""
    on, values = may_be_on(rule, offer), {}
    for name, choice in rule.found_choices.items():
        is_moot = choice.needs not in (None, *on)
        values[name] = [
            value
            for value in choice.values
            if is_moot or value == rule.chosen[name] or referee.passes(rule.chosen | {name: value})
        ]
    return {name: each for name, each in values.items() if len(each) > 1}


def namings(
    rule: Rule, offer: Offer, matching: Iterable[Choices], subject: str
) -> list[tuple[Unclearness, Rule]]:
    """The ways to select any of these dialects, the clearest first."""
    on, found = may_be_on(rule, offer), []
    told = [name for name, choice in rule.open_choices.items() if choice.needs in (None, *on)]
    held = rule.assumed.keys() - {*offer.options, *offer.fixed}
    for chosen in matching:
        for named in relatives_of(rule) or [rule]:
            is_alike = all(named.assumed[name] == rule.assumed[name] for name in held)
            if is_alike and input_of(named) == input_of(rule):
                selected = named.choose(**{name: chosen[name] for name in told})
                library = "" if named.page == named.name else named.name.partition(".")[2]
                is_subjects = bool(library) and library in subject.lower()
                is_anothers = bool(library) and not is_subjects
                key = Unclearness(
                    len(selected.requested) + is_anothers, is_anothers, not is_subjects
                )
                found.append((key, selected))
    return sorted(found, key=lambda each: each[0])


def may_be_on(rule: Rule, offer: Offer) -> Collection[str]:
    held = {**rule.assumed, **offer.fixed}
    return [o.name for o in rule.options if o.name in offer.options or held.get(o.name) != o.off]
