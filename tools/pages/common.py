"""What several rules share stands once, in spec/common.md. This decides what that is."""

import re
from typing import NamedTuple

from proofs import all_theorems, theorems_about
from steplaw.rules.common import DECAY
from steplaw.rules.rule import COUNT, Choice
from tests.reference import edges
from tests.reference.running import OPTIMIZERS, run
from tools.pages.glossary import letters
from tools.pages.markup import keywords, link, listed, paragraphs, shown, table


def rule_names(rules):
    return listed([f"`{rule}`" for rule in sorted(rules)])


# Choices


class SharedChoice(NamedTuple):
    choice: Choice
    anchor: str


CHOICES = {"decay": SharedChoice(DECAY, "weight-decay"), "count": SharedChoice(COUNT, "step-count")}


def is_shared_choice(name, choice):
    return name in CHOICES and choice.values == CHOICES[name].choice.values


def choice_table(choices, defaults):
    rows = [
        [f"`{name}={value}`" + (" (default)" if value == defaults.get(name) else ""), meaning]
        for name, choice in choices.items()
        for value, meaning in choice.values.items()
    ]
    return table(["`--choose`", "meaning"], rows)


def shared_choice(name):
    return choice_table({name: CHOICES[name].choice}, defaults={})


# Edge cases


def without(cases, others):
    """A case keeps its explanation and its result where a dialect renames an option."""
    known = {(each.why, each.bits) for each in others}
    return [each for each in cases if (each.why, each.bits) not in known]


EDGE_GROUPS = {
    "extreme learning rates": edges.RATES,
    "plain descent": without(edges.EDGES["sgd"], edges.RATES + edges.WITH_BUFFER),
    "zero gradients": edges.EPSILON,
    "squares out of range": [edges.UNDERFLOW, edges.STOPPED],
    "infinite and NaN inputs": edges.NOT_FINITE,
}


def edge_groups_of(rule):
    return [title for title, group in EDGE_GROUPS.items() if not without(group, edges.EDGES[rule])]


def edge_table(rule, cases):
    param, inputs = letters(rule)
    rows = []
    for edge in cases:
        *_, end = run(rule, edge.start, edge.gradients, edges.BASE[rule] | edge.options)
        assert edges.bits_of(end.param) == edge.bits, edge
        cells = shown(edge.start), " then ".join(map(shown, edge.gradients)), shown(end.param)
        unbroken = [text.replace(", ", ",") for text in cells]  # a browser wraps at spaces
        rows.append([keywords(edge.options), *unbroken, f"`{edge.bits}`", edge.why])
    return table(["options", param, inputs, f"new {param}", "bits", "why"], rows)


def shared_edges(title):
    rules = [rule for rule in OPTIMIZERS if title in edge_groups_of(rule)]
    group = EDGE_GROUPS[title]
    as_written = next(rule for rule in rules if all(each in edges.EDGES[rule] for each in group))
    return paragraphs(f"These hold for {rule_names(rules)}.", edge_table(as_written, group))


# Theorems


def pages_about(theorem):
    return [rule for rule in theorem.rules if rule in OPTIMIZERS]


def home(theorem):
    """The one page that states it. The pages of its other rules link there."""
    pages = pages_about(theorem)
    return pages[0] if len(pages) <= 2 else "common"


def stated(theorem):
    def escaped(text):
        return re.sub(r"(`[^`]*`)|([*_<|])", lambda m: m[1] or f"\\{m[2]}", text)

    statement, control = escaped(theorem.statement), escaped(theorem.control)
    return f"- **{theorem.name}.** {statement} *Control: {control}.*"


def theorems_on(rule):
    by_page = {}
    for theorem in theorems_about(rule):
        by_page.setdefault(home(theorem), []).append(theorem)
    own = by_page.pop(rule, [])
    elsewhere = [
        f"- Stated in {link(f'{page}.md', page, 'theorems')}: "
        f"{', '.join(theorem.name for theorem in theorems)}."
        for page, theorems in by_page.items()
    ]
    return paragraphs(
        f"Each is proved by machine, and has a {link('control', 'common', 'theorems')} that the "
        "same proof must refute.",
        "\n".join([*map(stated, own), *elsewhere]),
    )


def shared_theorems():
    return "\n".join(
        f"{stated(theorem)} It covers {rule_names(pages_about(theorem))}."
        for theorem in all_theorems()
        if pages_about(theorem) and home(theorem) == "common"
    )
