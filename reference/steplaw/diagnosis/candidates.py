"""The explanations that are worth the error bound, in rounds, from the likeliest to the least."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import combinations, islice, product

from steplaw.cases.case import Case, Frame, Run, Trace
from steplaw.diagnosis import edits
from steplaw.diagnosis.evidence import Evidence, sample
from steplaw.diagnosis.hypothesis import Explanation, Hypothesis
from steplaw.diagnosis.screen import WITNESS_CELLS, Witness, distinct, fitted, nearest, witness_of

MOST_TRIED = 8  # from one round of the screen
MOST_TWINS = 24  # that are looked at, from one round
BEAM = 3  # explanations that come near, to each of which a further fault is added
BUDGET = 40_000  # in one round: steps on the first witness, of which a large one counts as several
CELLS_PER_STEP = 500


class Candidates:
    """Each adds something to what is known. `probes` need not have been run."""

    def __init__(self, evidence: Evidence, named: Sequence[Hypothesis], probes: list[Case]) -> None:
        self._evidence, self._known, self._rule = evidence, evidence.known, evidence.known.rule
        marks, self._probes = evidence.traits(evidence.target).marks, probes
        self._nearest: list[list[Explanation]] = []  # of each round
        self._named = [each for each in named if each.shows_in in ("", *marks)]
        sharpest = sorted(evidence.must_fit, key=lambda x: (x.case.fmt.is_half, x.case.dyadic))
        plain = self._witnesses_of(sharpest[:3]) or self._witnesses_of(evidence.of_formula)[:3]
        # The first is one cell, up to a step after the first that is wrong.
        self._plain = [plain[0].cut_down(), *plain] if plain else []
        # A fault that is made up should account for the other options too.
        others = [each for each in evidence.of_formula if each not in sharpest]
        richest = sorted(others, key=lambda each: -len(evidence.traits(each).switches))
        right = sample(self._rule, filter(evidence.is_as_plain, evidence.right), 2)
        self._all = (
            self._plain[:2]
            + self._witnesses_of([*richest[:2], *richest[-2:], *right])
            + self._plain[2:]
        )

    @property
    def can_seek_rivals(self) -> bool:
        """Without a witness, only the named hypotheses are tried."""
        return bool(self._plain)

    def of_named(self) -> list[Explanation]:
        on_screen = [
            each.hypotheses[-1]
            for each in self._screened(self._each_of(self._formulas), self._plain)
        ]
        return list(
            self._each_of(x for x in self._named if x in on_screen or x not in self._formulas)
        )

    def measured(self) -> list[Explanation]:
        return self._with_constants(
            edits.measured(self._rule.options, self._evidence.target.case.options)
        )

    def simple_edits(self) -> list[Explanation]:
        return self._screened(self._each_of(self._simple))

    def compound_edits(self) -> list[Explanation]:
        return self._screened(self._each_of(self._editor.compound()))

    def shared_edits(self) -> list[Explanation]:
        on_every_path = edits.Editor.on([*self._all, *self._bystanders], self._known)
        return self._screened(self._each_of(on_every_path.of_shared_helper()))

    def constants(self) -> list[Explanation]:
        return self._with_constants(self._editor.constants())

    def from_second_step(self) -> list[Explanation]:
        target = self._evidence.target
        if target.case.steps_through(target.symptom.operation) < 2:
            return []
        of_step = (each for each in (*self._formulas, *self._simple) if not each.options)
        return self._screened(self._each_of(replace(each, from_step=2) for each in of_step))

    def several_named(self) -> list[Explanation]:
        """Any other choices together, any two faults, and a third beside the nearest of those."""
        of_choice: dict[str, list[Hypothesis | None]] = {}
        for each in self._effective:
            if len(each.choices) == 1 and not (each.edits or each.around_step):
                of_choice.setdefault(next(iter(each.choices)), [None]).append(each)
        dialects = (tuple(filter(None, each)) for each in product(*of_choice.values()))
        sets = [*combinations(self._effective, 2), *(each for each in dialects if len(each) > 2)]
        pairs = self._screened((self._known.plus(*each) for each in sets), self._plain)
        triples = (pair.plus(third) for pair in pairs[:BEAM] for third in self._effective)
        return [*pairs, *self._screened(triples, self._plain)]

    def edit_beside_another(self) -> list[Explanation]:
        seconds = [*self._effective, *self._simple]
        firsts = islice(distinct(nearest(self._each_of(seconds), self._plain), self._plain), BEAM)
        return self._screened(first.plus(second) for first in firsts for second in seconds)

    def twins_of(self, best: Explanation) -> list[Explanation]:
        """Those that its round has dropped for giving the same results."""
        others = (x for near in self._nearest if best in near for x in near if x is not best)
        return [x for x in others if len(list(distinct([best, x], self._bystanders))) == 1]

    @cached_property
    def _formulas(self) -> list[Hypothesis]:
        """A legal variation is never screened out, since the verdict depends on it."""
        screenable = (x for x in self._named if x.changes_only_formula and not x.is_legal)
        return list(screenable) if self._plain else []

    @cached_property
    def _effective(self) -> list[Hypothesis]:
        """Without those that change nothing here, or do what an earlier one does."""
        _, *found = distinct([self._known, *self._each_of(self._formulas)], self._plain[:2])
        return [each.hypotheses[-1] for each in found]

    @cached_property
    def _editor(self) -> edits.Editor:
        return edits.Editor.on(self._plain[:1], self._known)

    @cached_property
    def _simple(self) -> list[Hypothesis]:
        return [*edits.mistaken_options(self._rule.options), *self._editor.simple()]

    @cached_property
    def _bystanders(self) -> list[Witness]:
        """The probes, as if nothing had moved. On them, two explanations are the same or not."""
        still = (
            [Frame([x.values for x in case.params])] * (len(case.operations) + 1)
            for case in self._probes
        )
        runs = [Run(case, Trace(frames)) for case, frames in zip(self._probes, still, strict=True)]
        return self._witnesses_of(sample(self._rule, runs[::-1], 10))

    def _witnesses_of(self, runs: Iterable[Run]) -> list[Witness]:
        return list(
            filter(None, (witness_of(self._rule, x, WITNESS_CELLS) for x in dict.fromkeys(runs)))
        )

    def _each_of(self, hypotheses: Iterable[Hypothesis]) -> Iterator[Explanation]:
        return map(self._known.plus, hypotheses)

    def _with_constants(self, families: Iterable[edits.Family]) -> list[Explanation]:
        if not self._plain:
            return []
        measure = partial(fitted, self._known, self._plain[1])
        return self._screened(self._each_of(x for each in families for x in measure(*each)))

    def _screened(
        self, explanations: Iterable[Explanation], witnesses: list[Witness] | None = None
    ) -> list[Explanation]:
        """The nearest, in the order in which they were given."""
        if not self._plain:
            return []
        turns = self._plain[0].turns
        cost = len(turns) * (1 + turns[0].before.size // CELLS_PER_STEP + self._rule.uses.products)
        tried = list(islice(explanations, BUDGET // cost))
        near = nearest(tried, witnesses or self._all)
        self._nearest.append(near[:MOST_TWINS])
        best = islice(distinct(near, self._bystanders), MOST_TRIED)
        return sorted(best, key=tried.index)
