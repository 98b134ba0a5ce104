"""The pages in spec/ are current and complete, and lead nowhere that does not exist."""

import ast
import re
from fractions import Fraction

import numpy as np
import pytest

from proofs import theorems_about
from steplaw.numbers.formats import FLOAT64
from steplaw.rules import BUILT_IN
from steplaw.rules.options import spell
from tests.pages import notation
from tests.reference.running import OPTIMIZERS, run
from tools.pages import figures
from tools.pages.formulas import Reals, Term, assignments, traced
from tools.pages.glossary import STATE, letters, state_piece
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
    altered.write_text(text.replace("00000000", "00000001"), "utf-8")
    assert spliced(altered) != altered.read_text("utf-8")
    assert "00000001" not in spliced(altered)


@pytest.mark.parametrize("figure", figures.FIGURES, ids=lambda figure: figure.name)
def test_a_figure_is_current(figure):
    assert not figure.is_stale(), "run `python -m tools.pages`"


@pytest.mark.parametrize("rule", OPTIMIZERS)
def test_a_rule_has_its_clauses_and_a_terminal_can_show_them(rule):
    found = sections(PAGES[0].with_name(f"{rule}.md"))
    for anchor in f"{ON_EVERY_PAGE} {CLAUSES.get(rule, '')}".split():
        assert found[anchor].strip()
        assert not re.search(r"```math|\$|!\[|<su[bp]>", found[anchor]), anchor
    assert list(found)[1:4] == ["the-update", "options", "how-upstreams-differ"]
    assert found.keys() >= {"derivation", "a-worked-example"}
    assert "\n- " in found["theorems"]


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


def seventh_step(rule, options, choices=None, shape=(3, 2)):
    """What it takes and what it gives, by symbol. It lies past RAdam's first five steps."""
    stream = np.random.default_rng(0)
    size = shape[0] if rule == "regression" else shape
    start, *gradients = (stream.normal(size=size) for _ in range(8))
    inputs = {"g": gradients[-1]}
    if rule == "storm":
        gradients = [(g, g / 3) for g in gradients]
        inputs["h"] = gradients[-1][1]
    elif rule == "regression":
        gradients = [(x, 1.5) for x in gradients]
        inputs = dict(zip("xy", gradients[-1], strict=True))
    *_, before, after = run(rule, start, gradients, options, FLOAT64, choices)

    def by_symbol(point):
        state = {state_piece(rule, n).symbol: x for n, x in point.state.items() if n in STATE}
        return state | {letters(rule)[0]: point.param}

    return by_symbol(before) | inputs | {"t": 7}, by_symbol(after)


@pytest.mark.parametrize("rule", ["adadelta", "nadam", "radam"])
def test_a_printed_rule_with_named_intermediates_takes_the_references_step(rule):
    options = {"lr": 0.5, "weight_decay": 0.25}
    values, expected = seventh_step(rule, options, shape=(2,))
    values |= BUILT_IN[rule].assumed | options | {"sqrt": np.sqrt, "where": np.where}
    for name, formula in traced(rule, Reals(), ["weight_decay"]).items():
        values[name.replace("'", "_")] = eval(formula.replace("'", "_").replace("^", "**"), values)
    np.testing.assert_allclose(values["p_"], expected["p"], rtol=1e-9)


# Where the usual trial values would hide a term, or the page shows less than the rule does.
SHOWN_BY_THE_UPDATE = {
    "adafactor": {"lr": 0.5, "eps1": 0.01, "eps2": 0.02, "d": 1.0},
    "muon": {"ns_steps": 1},
}


@pytest.mark.parametrize(
    ("rule", "overrides"),
    [
        *(pytest.param(rule, SHOWN_BY_THE_UPDATE.get(rule, {}), id=rule) for rule in OPTIMIZERS),
        pytest.param("radam", {"beta2": 0.5}, id="radam below its threshold"),
    ],
)
def test_the_update_that_opens_a_page_takes_the_references_step(rule, overrides):
    definition = BUILT_IN[rule]
    # Each is shrunk by another amount, so that no two symbols can be swapped unseen.
    values = {
        option.name: option.default if option.is_flag else option.dyadic[-1] * (1 - place / 64)
        for place, option in enumerate(definition.options, 1)
    }
    options = spell(definition.upstream_spellings, values | overrides)
    given, expected = seventh_step(
        rule, options, {"iteration": "input"} if rule == "muon" else None
    )
    update = sections(PAGES[0].with_name(f"{rule}.md"))["the-update"].split("```")[1]
    found = notation.run(update.removeprefix("text"), notation.symbols_of(rule, options) | given)
    for symbol, value in expected.items():
        np.testing.assert_allclose(found[symbol], value, rtol=1e-9, err_msg=symbol)


def test_each_theorem_about_a_rule_is_stated_once():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    names = {theorem.name for rule in OPTIMIZERS for theorem in theorems_about(rule)}
    assert {name: text.count(f"- **{name}.**") for name in names} == dict.fromkeys(names, 1)


def test_the_stated_limits_of_stability_are_those_of_the_code():
    limits = figures.stable_limits(figures.MOMENTA)
    clear = (figures.RATES > 0) & (figures.MOMENTA < 1) & (abs(figures.RATES - limits) > 1e-9)
    assert np.array_equal((figures.contraction() < 1)[clear], (limits > figures.RATES)[clear])


def test_storms_estimate_beats_caffe2s_as_the_page_says():
    for c in figures.WEIGHT_SCALES:
        ours, theirs, sample = figures.storm_errors(c).mean(axis=1)
        assert ours < min(theirs, sample)
        assert (theirs > sample) == (c == 1)
