"""Covers a product of parameters with few of its members."""

from itertools import combinations, cycle


def pairwise(members):
    """Enough of these tuples or dictionaries for every two values that occur together to do so."""

    def pairs_in(member):
        values = member.values() if isinstance(member, dict) else member
        return set(combinations([None, *enumerate(map(repr, values))], 2))

    left = [(member, pairs_in(member)) for member in members]
    chosen, covered = [], set()
    while left := [(member, pairs - covered) for member, pairs in left if pairs - covered]:
        member, pairs = max(left, key=lambda each: len(each[1]))
        chosen.append(member)
        covered |= pairs
    return chosen


def in_turn(subjects, variants):
    """Each subject once, where the two are independent, and so any variant serves any subject."""
    return list(zip(subjects, cycle(variants)))
