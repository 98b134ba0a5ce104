"""The generated parts of a rule's page."""

import random
from dataclasses import dataclass
from inspect import Parameter

from steplaw.numbers.formats import FLOAT64
from steplaw.rules import BUILT_IN
from steplaw.rules.options import AUTOMATIC
from tests.reference.edges import BASE, EDGES, bits_of
from tests.reference.families import history
from tests.reference.refusals import ACCEPTED, REFUSED, refusal
from tests.reference.running import OPTIMIZERS, option_defaults, run
from tools.pages import common, glossary
from tools.pages.formulas import Operations, Reals, traced
from tools.pages.markup import fenced, keywords, link, listed, paragraphs, shown, table

OWNERS = {"row_var": "row", "col_var": "column"}  # of small state, where not the tensor


def aligned(formulas):
    width = max(map(len, formulas))
    return [f"{name:{width}} = {formula}" for name, formula in formulas.items()]


def traits(rule):
    """Its choices and defaults. Not the rate's default, since a subject always takes a rate."""
    defaults = {name: None if v == AUTOMATIC else v for name, v in rule.assumed.items()}
    return {
        **{f"choice `{name}`": f"`{value}`" for name, value in rule.chosen.items()},
        **{f"default `{name}`": shown(value) for name, value in defaults.items()},
    }


@dataclass
class RuleParts:
    rule: str

    @property
    def _optimizer(self):
        return OPTIMIZERS[self.rule]

    def options(self):
        rows = []
        for name, default in option_defaults(self.rule).items():
            symbol, meaning = glossary.option_piece(self.rule, name)
            value = "required" if default is Parameter.empty else shown(default)
            rows.append([f"`{name}`", symbol, value, meaning])
        return table(["option", "symbol", "default", "meaning"], rows)

    def state(self):
        per = dict.fromkeys(self._optimizer.cell_state, "cell")
        shared_by = "optimizer" if self.rule == "storm" else "tensor"
        per |= dict.fromkeys(getattr(self._optimizer, "tensor_state", ()), shared_by)
        per |= {name: OWNERS.get(name, shared_by) for name in BUILT_IN[self.rule].small_state}
        rows = [[f"`{n}`", *glossary.state_piece(self.rule, n), each] for n, each in per.items()]
        if getattr(self._optimizer, "shows_step", False):
            rows.append(["`step`", "t", "steps that this parameter has taken", "tensor"])
        return table(["name", "symbol", "holds", "one for each"], rows)

    def frameworks(self):
        """A column for each named dialect, and a row for each point on which any departs."""
        rule = BUILT_IN[self.rule]
        others = [each for each in BUILT_IN.values() if each.page == self.rule and each is not rule]
        rows = [["rule to check", *(f"`{each.name}`" for each in (rule, *others))]]
        for point, ours in traits(rule).items():
            theirs = [traits(each)[point] for each in others]
            if set(theirs) != {ours}:
                rows.append([point, ours, *theirs])
        return paragraphs(
            table(["", *(glossary.framework(each.name) for each in (rule, *others))], rows),
            f"Each column is a {link('dialect', 'common', 'dialects')}, and the choices are "
            "explained [below](#choices).",
        )

    def choices(self):
        choices = BUILT_IN[self.rule].open_choices
        shared = [name for name, each in choices.items() if common.is_shared_choice(name, each)]
        own = {name: each for name, each in choices.items() if name not in shared}
        links = [link(f"`{name}`", "common", common.CHOICES[name].anchor) for name in shared]
        return paragraphs(
            own and common.choice_table(own, BUILT_IN[self.rule].chosen),
            shared and f"The common page explains the values of {listed(links)}.",
        )

    def formula(self, *on, first=False, only=None):
        """The step with the options in `on` switched on: all its lines, or `only` some."""
        formulas = traced(self.rule, Reals(), on, first)
        return fenced(aligned({n: formulas[n] for n in only.split()} if only else formulas))

    def operations(self, *on):
        notation = link("notation", "common", "rounding-profiles")
        return paragraphs(
            f"The reference rounds in this order ({notation}):",
            fenced(aligned(traced(self.rule, Operations(), on))),
        )

    def example(self, start, gradients, **options):
        """A run in float64. An option that is a list has a value for each step."""
        points = run(self.rule, start, gradients, options, FLOAT64)
        param, inputs = glossary.letters(self.rule)
        varying = {name: value for name, value in options.items() if isinstance(value, list)}
        columns = {"step": range(1, len(points) + 1), **varying, inputs: gradients}
        for name in filter(glossary.STATE.get, points[-1].state):
            symbol = glossary.state_piece(self.rule, name).symbol
            columns[f"new {symbol}"] = [point.state.get(name) for point in points]
        if self.rule == "sgd.executorch":
            columns["new g"] = [point.grad for point in points]
        columns[f"new {param}"] = [point.param for point in points]
        fixed = keywords({name: options[name] for name in options if name not in varying})
        rows = [list(map(shown, row)) for row in zip(*columns.values(), strict=True)]
        return f"From `{param}={shown(start)}`, with {fixed}:\n\n{table(list(columns), rows)}"

    def refusals(self, like=None):
        """`like` names a rule whose refusals this one has too, and whose page lists them."""
        refused, inherited = REFUSED.get(self.rule, []), REFUSED[like] if like else []
        assert all(options in refused for options in inherited)
        rows = [[keywords(o), refusal(self.rule, o)] for o in refused if o not in inherited]
        accepted = [o for o in ACCEPTED[self.rule] if refusal(self.rule, o) is None]
        return paragraphs(
            like and f"This rule refuses what {link(f'`{like}`', like, 'refusals')} refuses.",
            rows and table(["refused options", "message of the `ValueError`"], rows),
            not refused and "No value of an option is refused.",
            f"These unusual values are accepted: {'; '.join(map(keywords, accepted))}.\n"
            f"See also {link('what every rule refuses', 'common', 'refusals')}.",
        )

    def edges(self):
        groups = common.edge_groups_of(self.rule)
        shared = [edge for title in groups for edge in common.EDGE_GROUPS[title]]
        own = common.without(EDGES[self.rule], shared)
        links = [link(title, "common", title.lower().replace(" ", "-")) for title in groups]
        return paragraphs(
            f"These results are in float32, with {keywords(BASE[self.rule])} unless a row says "
            "otherwise.",
            common.edge_table(self.rule, own),
            links and f"The shared cases hold too, for {listed(links)}.",
        )

    def profiles(self, **options):
        """Each profile's result, on the first short input found that tells them all apart."""
        stream, profiles = random.Random(0), self._optimizer.profiles
        for _ in range(2000):
            start, gradients = history(self.rule, lambda: stream.randint(1, 30) / 10, None, 2)
            ends = [run(self.rule, start, gradients, options, profile=p.name)[-1] for p in profiles]
            bits = [bits_of(end.param) for end in ends]
            if len(set(bits)) == len(profiles):
                break
        else:
            raise ValueError(f"{options} do not tell the profiles of {self.rule} apart")
        rows = [
            [f"`{profile.name}`", profile.summary, f"`{found}`"]
            for profile, found in zip(profiles, bits, strict=True)
        ]
        return (
            f"The first profile is the default. Two float32 steps tell them apart: from "
            f"`p={shown(start)}`, take `g={shown(gradients[0])}` and then "
            f"`g={shown(gradients[1])}`, with {keywords(options)}.\n\n"
            + table(["profile", "what it is", "bits of p"], rows)
        )

    def theorems(self):
        return common.theorems_on(self.rule)
