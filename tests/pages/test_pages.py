"""The pages in spec/ are current and complete, and lead nowhere that does not exist."""

import ast
import re
from fractions import Fraction
from functools import partial

import numpy as np
import pytest

from steplaw.numbers.formats import FLOAT64
from steplaw.rules import BUILT_IN
from tests.reference.running import OPTIMIZERS, run
from tools.pages import figures
from tools.pages.formulas import Reals, Term, assignments, traced
from tools.pages.glossary import state_piece
from tools.pages.splice import PAGES, SPLICE, spliced

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

# Reports cite these headings, so they are part of the public interface.
ON_EVERY_PAGE = "the-update state refusals ieee-edge-cases rounding-profiles how-upstreams-differ"
ADAM = "weight-decay moments bias-correction epsilon amsgrad"
CLAUSES = {
    "sgd": "weight-decay maximize momentum first-step dampening nesterov",
    "sgd.executorch": "the-gradient-is-overwritten",
    "storm": "step-size momentum-weight first-step variance-reduction",
    "storm.caffe2": "sum-of-squares step-size momentum-weight sparse-rows",
    "regression": "the-residual the-cursor accumulators resuming empty-shares",
    "adam": ADAM,
    "adamw": ADAM,
    "adagrad": "weight-decay accumulator rate-decay epsilon",
    "rmsprop": "weight-decay square-average epsilon centered momentum",
    "adadelta": "weight-decay averages epsilon",
    "adamax": "weight-decay moments bias-correction epsilon",
    "nadam": "weight-decay moments momentum-schedule epsilon",
    "radam": "weight-decay moments epsilon",
    "lion": "weight-decay moments",
    "lamb": "weight-decay moments bias-correction epsilon trust-ratio",
    "adafactor": "weight-decay second-moment epsilon step-size clipping",
    "muon": "weight-decay momentum epsilon the-iteration shape-scale",
}


def prose(page):
    return re.sub(r"(?s)```.*?```|<!--.*?-->", "", page.read_text("utf-8"))


def sections(page):
    """Each heading's text, under the anchor that GitHub gives it."""
    _, *parts = re.split(r"(?m)^#+ (.*)$", page.read_text("utf-8"))
    anchors = [re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in parts[::2]]
    return dict(zip(anchors, parts[1::2], strict=True))


@every_page
def test_a_page_is_current(page):
    text = page.read_text("utf-8")
    assert text.count("<!-- splice") == text.count("<!-- end") == len(SPLICE.findall(text))
    assert text == spliced(page), "run `python -m tools.pages`"


def test_an_altered_table_is_put_right(tmp_path):
    text = (PAGES[0].parent / "sgd.tape.md").read_text("utf-8")
    altered = tmp_path / "sgd.tape.md"
    altered.write_text(text.replace("80000002", "80000001"), "utf-8")
    assert spliced(altered) != altered.read_text("utf-8")
    assert "80000001" not in spliced(altered)


@pytest.mark.parametrize("figure", figures.FIGURES, ids=lambda figure: figure.name)
def test_a_figure_is_current(figure):
    assert not figure.is_stale(), "run `python -m tools.pages`"


@pytest.mark.parametrize("rule", OPTIMIZERS)
def test_a_rule_has_its_clauses_and_a_terminal_can_show_them(rule):
    found = sections(PAGES[0].with_name(f"{rule}.md"))
    for anchor in f"{ON_EVERY_PAGE} {CLAUSES.get(rule, '')}".split():
        assert found[anchor].strip()
        assert not re.search(r"```math|\$|!\[|<su[bp]>", found[anchor]), anchor
    assert found.keys() >= {"options", "derivation", "a-worked-example"}
    assert "\n- **" in found["theorems"]


@every_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in sections(target), link


@pytest.mark.parametrize(
    "formula", ["a - (b - c)", "a - b - c", "a * (b * c)", "a / (b * c) / a", "-(a + b) * -c"]
)
def test_a_printed_formula_keeps_the_order_of_its_operations(formula):
    printed = assignments({"x": eval(formula, {name: Term(name) for name in "abc"})}, {})["x"]
    assert ast.dump(ast.parse(printed)) == ast.dump(ast.parse(formula))


def test_a_printed_rule_computes_the_rule():
    values = {"p": 1, "g": 1, "b": 2} | dict.fromkeys(["lr", "momentum", "weight_decay"], 0.5)
    for name, formula in traced("sgd", Reals(), ("momentum", "weight_decay", "nesterov")).items():
        values[name.replace("'", "_")] = eval(formula.replace("'", "_"), values)
    assert (values["b_"], values["p_"]) == (Fraction(5, 2), Fraction(-3, 8))


FUNCTIONS = {name: getattr(np, name) for name in ("sqrt", "sign", "where", "sum", "transpose")} | {
    "max": np.maximum,
    "min": np.minimum,
    "mean": partial(np.mean, keepdims=True),
}


@pytest.mark.parametrize(
    "rule", ["adadelta", "adamax", "nadam", "radam", "lion", "lamb", "adafactor", "muon"]
)
def test_a_printed_rule_takes_the_references_step(rule):
    """The seventh, which lies past RAdam's switch."""
    start, *gradients = np.random.default_rng(0).normal(size=(8, 2, 3)).tolist()
    options, on, choices = {"lr": 0.5, "weight_decay": 0.25}, ["weight_decay"], None
    if rule == "muon":
        options, on, choices = options | {"ns_steps": 1}, [*on, "nesterov"], {"iteration": "input"}
    *_, before, after = run(rule, start, gradients, options, FLOAT64, choices)
    definition = BUILT_IN[rule]
    values = FUNCTIONS | definition.resolved(definition.assumed | options, FLOAT64)
    values |= {state_piece(rule, n).symbol: x for n, x in before.state.items() if n != "step"}
    values |= {"p": before.param, "g": np.array(gradients[-1]), "t": 7, "scale": 1}
    for name, formula in traced(rule, Reals(), on).items():
        values[name.replace("'", "_")] = eval(formula.replace("'", "_").replace("^", "**"), values)
    np.testing.assert_allclose(values["p_"], after.param, rtol=1e-9)


def test_the_stated_limits_of_stability_are_those_of_the_code():
    limits = figures.stable_limits(figures.MOMENTA)
    clear = (figures.RATES > 0) & (figures.MOMENTA < 1) & (abs(figures.RATES - limits) > 1e-9)
    assert np.array_equal((figures.contraction() < 1)[clear], (limits > figures.RATES)[clear])


def test_storms_estimate_beats_caffe2s_as_the_page_says():
    for c in figures.WEIGHT_SCALES:
        ours, theirs, sample = figures.storm_errors(c).mean(axis=1)
        assert ours < min(theirs, sample)
        assert (theirs > sample) == (c == 1)
