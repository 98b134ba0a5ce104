"""Whatever a program prints, the parsers give its meaning or a `ProtocolError`."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steplaw.cases.case import Case, Gradient, LaidOut, Step
from steplaw.cases.plan import Plan
from steplaw.judging.judge import judge
from steplaw.numbers.arrays import dtype_of
from steplaw.numbers.formats import FORMATS
from steplaw.protocol.answers import Conversation
from steplaw.protocol.greeting import FEATURES, Greeting, read_greeting
from steplaw.protocol.requests import FIRST_LINE, Script, Terms
from steplaw.protocol.words import Line, ProtocolError, hex_words
from steplaw.rules import BUILT_IN

SGD = BUILT_IN["sgd"]
CASE = next(Plan(SGD, only="edges/refusals").cases())  # one cell, one step
FLOAT32 = np.dtype(np.float32)

VERBS = "cells state ok ended begin refused crashed ready formats options features #"
ODD = "0 1 64 129 -1 1e3 99999999999999999999 \u0663 3f800000 7F800001 0x3f8000 float32 bfloat16"
WORDS = st.sampled_from([*ODD.split(), "momentum_buffer", "\x1b[2J", "\x1c", "\xa0"]) | st.text()
LINES = st.builds(
    lambda verb, words: " ".join([verb, *words]),
    st.sampled_from(VERBS.split()) | WORDS,
    st.lists(WORDS, max_size=6),
)
NAMES = st.lists(st.sampled_from(["lr", "beta_1", "sgd.keras", "ready", "_X"]), max_size=4).map(
    tuple
)


class Said:
    def __init__(self, lines):
        self._lines, self.heard = list(lines), ""

    def send(self, text, cells, steps=1):
        self.heard += text

    def line(self):
        if not self._lines:
            raise ProtocolError("ends")
        return self._lines.pop(0)


def answered(*lines):
    script = Script(Terms("sgd", {}, {}), CASE)
    return Conversation(script, Said(["begin 1", "ok", *lines]), SGD.state).run("1")


@given(
    st.sampled_from(list(map(dtype_of, FORMATS.values()))),
    st.binary(),
    st.sampled_from([" ", "\t", "  "]),
)
def test_every_bit_pattern_comes_back(dtype, raw, space):
    raw += bytes(-len(raw) % 8)
    cells = np.frombuffer(raw, dtype)
    text = hex_words(cells).replace(" ", space)
    for spelled in (text, text.upper() + " \r"):
        assert Line(f"cells {spelled}").cells(dtype, cells.size).tobytes() == raw


def test_the_most_significant_digit_is_first():
    assert hex_words(np.array([1, -2.5], np.float32)) == "3f800000 c0200000"


@pytest.mark.parametrize(
    "words", ["0 0", "3f800000", "3f80 0000 3f800000", "3f8000003f800000", "0x800000 3f800000"]
)
def test_cells_have_their_full_width_and_count(words):
    with pytest.raises(ProtocolError, match="2 cells of 8 hex digits"):
        Line(f"cells {words}").cells(FLOAT32, 2)


@pytest.mark.slow
@given(NAMES, NAMES, st.lists(st.sampled_from(FEATURES)).map(tuple), st.lists(st.text()))
def test_a_greeting_comes_back_from_under_any_log(options, rules, features, log):
    said = {"formats": ("float32",), "options": options, "rules": rules, "features": features}
    lines = [" ".join([kind, *names]) for kind, names in said.items()]
    assert read_greeting(Said([*log, "steplaw-program 1", *lines, "ready"])) == Greeting(**said)


@given(st.lists(LINES, max_size=4))
def test_any_greeting_is_read_or_refused(lines):
    try:
        greeting = read_greeting(Said(["steplaw-program 1", "formats float32", *lines, "ready"]))
    except ProtocolError as error:
        assert str(error).isprintable()
    else:
        assert all(name.isascii() and name.isprintable() for name in greeting.options)


@given(st.lists(LINES, max_size=4))
def test_any_answer_is_read_or_refused(lines):
    try:
        trace = answered(*lines, "ok", "ended")
    except ProtocolError as error:
        assert str(error).isprintable()
    else:
        assert len(trace.frames) == (1 if trace.stop else 2)


@given(st.data(), st.sampled_from(["cells 0 64 1 3f800000", "state 0 x float32 1 3f800000"]))
def test_an_answer_with_one_word_changed_can_be_judged(data, line):
    words = line.replace("x", "momentum_buffer").split()
    words[data.draw(st.integers(1, len(words) - 1))] = data.draw(WORDS)
    with suppress(ProtocolError):
        trace = answered(" ".join(words), "ok", "ended")
        assert trace.frames[1].params[0].shape == (1,)
        judge(SGD, CASE, trace)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["cells 2 0 1 3f800000"], "a buffer from 0 to 1"),
        (["cells 0 129 1 3f800000"], "a count from 0 to 0"),
        (["cells 0 -1 1 3f800000"], "a first cell from 0 to 129"),
        (["state 1 momentum_buffer float32 0"], "a parameter from 0 to 0"),
        (["state 0 momentum_buffer int8 0"], "a format"),
        (["state 0 momentum_buffer float32 1 3f800000"] * 2000, "a count from 0 to 0"),
        (["ok", "ok"], '"ended"'),
    ],
)
def test_an_answer_cannot_reach_outside_its_case(lines, expected):
    with pytest.raises(ProtocolError, match=f"expected {expected} in"):
        answered(*lines)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["steplaw-program 2"], "speaks version 2"),
        (["steplaw-program 1", "ready"], "names no formats"),
        (["steplaw-program 1", "formats float"], "some of float16"),
        (["steplaw-program 1", "features load"], "some of save, state, sparse"),
        (["steplaw-program 1", "options lr, momentum"], "with spaces between"),
        (["steplaw-program 1", *["options lr"] * 999], "at most 200 names"),
        (["steplaw-program 1", "option lr"], "expected formats, options"),
    ],
)
def test_a_bad_greeting_is_explained(lines, expected):
    with pytest.raises(ProtocolError, match=expected):
        read_greeting(Said(lines))


def test_the_manuals_example():
    page = (Path(__file__).parents[2] / "docs" / "protocol.md").read_text()
    lines = page.split("```")[1].splitlines(keepends=True)
    program = Said(line for line in lines if line.startswith(" "))
    assert read_greeting(program) == Greeting(("float32",), ("lr",))
    p, g = np.array([[1], [2]], np.float32)
    case = Case({"lr": 0.25}, (LaidOut(p),), (Step((Gradient(g),)),))
    trace = Conversation(Script(Terms("sgd", {"lr": "lr"}, {}), case), program, ()).run("1")
    assert FIRST_LINE + program.heard == "".join(line[2:] for line in lines if line[0] == ">")
    assert trace.frames[1].params[0].tolist() == [0.5]
