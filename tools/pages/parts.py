"""The generated parts of a rule's page."""

import random
import re
from dataclasses import dataclass
from inspect import Parameter

from proofs import theorems_about
from steplaw.numbers.formats import FLOAT64
from steplaw.rules import BUILT_IN
from tests.reference.edges import BASE, EDGES, bits_of
from tests.reference.families import history
from tests.reference.refusals import ACCEPTED, REFUSED, refusal
from tests.reference.running import OPTIMIZERS, option_defaults, run
from tools.pages import glossary
from tools.pages.formulas import Operations, Reals, traced
from tools.pages.markup import fenced, keywords, shown, table

INPUTS = {"storm": "(g, h)", "regression": "(x, y)"}  # what a step takes, where it is not g
OWNERS = {"row_var": "row", "col_var": "column"}  # of small state, where not the tensor


def aligned(formulas):
    width = max(map(len, formulas))
    return [f"{name:{width}} = {formula}" for name, formula in formulas.items()]


@dataclass
class RuleParts:
    rule: str

    @property
    def _optimizer(self):
        return OPTIMIZERS[self.rule]

    @property
    def _letters(self):
        return "w" if self.rule == "regression" else "p", INPUTS.get(self.rule, "g")

    def options(self):
        rows = []
        for name, default in option_defaults(self.rule).items():
            symbol, meaning = glossary.OPTIONS.get((self.rule, name)) or glossary.OPTIONS[name]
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

    def choices(self):
        """Each value, with the named dialects that have it."""
        rule, rows = self._optimizer.definition, []
        relatives = [each for each in BUILT_IN.values() if each.family == rule.family]
        for name, choice in rule.open_choices.items():
            for value, meaning in choice.values.items():
                alike = [f"`{each.name}`" for each in relatives if each.chosen[name] == value]
                who = "the default" if value == rule.chosen[name] else ", ".join(alike)
                rows.append([f"`{name}={value}`", meaning, who])
        return table(["`--choose`", "meaning", "in"], rows)

    def named_rules(self):
        """The dialects that have a name, with the defaults in which they depart from the rule."""
        rule, rows = self._optimizer.definition, []
        for each in BUILT_IN.values():
            if each.family == rule.family and each.name != rule.name:
                pairs = zip(each.options, rule.options, strict=True)
                other = {new.name: new.default for new, old in pairs if new.default != old.default}
                rows.append([f"`{each.name}`", each.summary, keywords(other)])
        return table(["rule", "what it is", "other defaults"], rows)

    def formula(self, *on, first=False, only=None):
        """The step with the options in `on` switched on: all its lines, or `only` some."""
        formulas = traced(self.rule, Reals(), on, first)
        return fenced(aligned({n: formulas[n] for n in only.split()} if only else formulas))

    def operations(self, *on):
        lines = aligned(traced(self.rule, Operations(), on))
        legend = [f"- {text}" for key, text in glossary.OPERATIONS.items() if key in "".join(lines)]
        return "\n\n".join(filter(None, [fenced(lines), "\n".join(legend)]))

    def example(self, start, gradients, **options):
        """A run in float64. An option that is a list has a value for each step."""
        points = run(self.rule, start, gradients, options, FLOAT64)
        param, inputs = self._letters
        varying = {name: value for name, value in options.items() if isinstance(value, list)}
        columns = {"step": range(1, len(points) + 1), **varying, inputs: gradients}
        for name in filter(glossary.STATE.get, points[-1].state):
            symbol = glossary.state_piece(self.rule, name).symbol
            columns[f"{symbol}'"] = [point.state.get(name) for point in points]
        if self.rule == "sgd.executorch":
            columns["g'"] = [point.grad for point in points]
        columns[f"{param}'"] = [point.param for point in points]
        fixed = keywords({name: options[name] for name in options if name not in varying})
        rows = [list(map(shown, row)) for row in zip(*columns.values(), strict=True)]
        return f"From `{param}={shown(start)}`, with {fixed}:\n\n{table(list(columns), rows)}"

    def refusals(self):
        rows = [[keywords(o), refusal(self.rule, o)] for o in REFUSED.get(self.rule, ())]
        accepted = [o for o in ACCEPTED[self.rule] if refusal(self.rule, o) is None]
        refused = table(["options", "`ValueError`"], rows) if rows else "No number is refused."
        return f"{refused}\n\nAccepted: {'; '.join(map(keywords, accepted))}."

    def edges(self):
        param, inputs = self._letters
        rows = []
        for edge in EDGES[self.rule]:
            *_, end = run(self.rule, edge.start, edge.gradients, BASE[self.rule] | edge.options)
            cells = shown(edge.start), " then ".join(map(shown, edge.gradients)), shown(end.param)
            unbroken = [text.replace(", ", ",") for text in cells]  # a browser wraps at spaces
            rows.append([keywords(edge.options), *unbroken, f"`{bits_of(end.param)}`", edge.why])
        return (
            f"In float32 under `{self._optimizer.profiles[0].name}`, "
            f"with {keywords(BASE[self.rule])} unless a row says otherwise:\n\n"
            + table(["options", param, inputs, f"{param}'", "bits", "why"], rows)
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
        def escaped(text):
            return re.sub(r"(`[^`]*`)|([*_<|])", lambda m: m[1] or f"\\{m[2]}", text)

        return "\n".join(
            [
                "`python -m proofs` checks each of these, and refutes its control: a wrong rule or",
                "a false statement. [What is proved, tested and trusted](../docs/trust.md).\n",
                *(
                    f"- **{each.name}.** {escaped(each.statement)} "
                    f"*Control: {escaped(each.control)}.*"
                    for each in theorems_about(self.rule)
                ),
            ]
        )
