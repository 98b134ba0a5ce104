"""Choices compose: in the references, in `check` and in `identify`."""

import json
import sys
from itertools import cycle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import steplaw
from steplaw import fast, optim
from steplaw.cli import main
from steplaw.numbers.arrays import dtype_of
from steplaw.numbers.formats import FORMATS
from steplaw.rules import BUILT_IN
from tests.fast.runs import NEWER, STEPS_BEFORE, Source, count_from, options_of, snapshot, sources
from tests.pairs import pairwise
from tests.subjects import adaptive, wrong_adagrad, wrong_sgd

FAMILIES = ["SGD", "Adam", "Adagrad", "RMSprop"]


def dialects_of(name):
    return st.sampled_from(list(getattr(fast, name).definition.dialects()))


def assert_same_bits(name, dialect, source, shape, steps_before, **options):
    """`dialect` has the arguments of the method of that name."""
    start = [source(shape) for _ in range(3)]
    steps = [[source(shape), None if n == 1 else source(shape), source(shape)] for n in range(3)]
    (named, choices), ends = dialect, []
    for module in (optim, fast):
        params = [each.copy() for each in start]
        optimizer = getattr(module, name).dialect(named, **choices)(params, **options)
        count_from(steps_before, optimizer)
        for grads in steps:
            optimizer.step(grads)
        ends.append(snapshot(params, optimizer.state()))
    assert ends[0] == ends[1], dialect


@pytest.mark.slow
@pytest.mark.parametrize("name", [*FAMILIES, *NEWER])
@given(data=st.data(), source=st.sampled_from(list(FORMATS.values())).flatmap(sources))
def test_the_fast_path_has_the_bits_of_the_reference_in_every_dialect(name, data, source):
    choices, options = data.draw(dialects_of(name)), data.draw(options_of(name, edges=True))
    profile = data.draw(st.sampled_from(getattr(fast, name).profiles)).name
    shape = data.draw(st.sampled_from([(2, 3), (3, 2)])) if name in ("Muon", "Adafactor") else (3,)
    before = data.draw(STEPS_BEFORE)
    assert_same_bits(name, (None, choices), source, shape, before, profile=profile, **options)


@pytest.mark.slow
@pytest.mark.parametrize("name", NEWER)
def test_the_fast_path_has_each_two_choices_and_each_named_dialect(name):
    """Drawing from hundreds of dialects could miss one value."""
    rule = getattr(fast, name).definition
    dialects = [(None, choices) for choices in pairwise(rule.dialects())]
    dialects += [(each.name, {}) for each in BUILT_IN.values() if each.family == rule.family]
    options = {"lr": 0.7, "weight_decay": 0.3} | ({"ns_steps": 1} if name == "Muon" else {})
    for dialect, fmt in zip(dialects, cycle(FORMATS.values())):
        source = Source(dtype_of(fmt), "ordinary", seed=0)
        assert_same_bits(name, dialect, source, (2, 3), 4, **options)


def test_the_fast_path_never_calls_a_rules_step():
    called = set()
    sys.setprofile(lambda frame, *_: called.add(frame.f_code))
    try:
        for name in FAMILIES + NEWER:
            getattr(fast, name)([np.ones((2, 2))]).step([np.ones((2, 2))])
    finally:
        sys.setprofile(None)
    assert fast.SGD._update.__code__ in called
    assert called.isdisjoint(rule.step.__code__ for rule in BUILT_IN.values())


@pytest.mark.slow
def test_identify_names_a_combination_that_has_no_name(tmp_path, capsys):
    subject = f"{wrong_adagrad.__name__}:EpsInsideRoot"
    assert main(["identify", subject, "--json", str(tmp_path / "found")]) == 0
    arguments = json.loads((tmp_path / "found").read_text())["arguments"]
    assert arguments == ["adagrad", "--choose", "eps=inside-root"]
    assert main(["check", *arguments, subject, "--case", "rule"]) == 0
    assert main(["check", "adagrad", subject, "--case", "rule"]) == 1
    assert f"steplaw check adagrad {subject} --choose eps=inside-root" in capsys.readouterr().out


@pytest.mark.slow
def test_identify_says_what_the_options_cannot_tell_apart():
    found = steplaw.identify(
        type("Constant", (wrong_sgd.RateInsideBuffer,), {"configure": None, "state": None})
    )
    assert found.arguments == ("sgd",)
    assert found.undecided["lr"] == ["outside-buffer", "in-buffer"]
    assert "cannot tell these apart: lr=outside-buffer or in-buffer" in str(found)


class TensorFlowAdam(adaptive.Adam):
    sign = 1

    def __init__(self, params, lr, betas, eps):
        super().__init__(params, lr, betas, eps)

    def move(self, m, v, c1, c2):
        return self.n(self.lr * c2**0.5 / c1) * m / (self.root(v) + self.sign * self.n(self.eps))


class SubtractsEps(TensorFlowAdam):
    """tensorflow#61407."""

    sign = -1


@pytest.mark.slow
def test_a_fault_inside_a_dialect_is_found_and_its_repair_passes():
    for subject, due in {TensorFlowAdam: -2 / 3, SubtractsEps: -2}.items():
        subject([p := np.zeros(1)], 1, (0.5, 0.75), 0.25).step([np.ones(1)])
        assert p[0] == pytest.approx(due)
    how = {"choices": {"eps": "before-correction"}, "case": "rule"}
    assert steplaw.check("adam", TensorFlowAdam, **how)
    assert [each.id for each in steplaw.check("adam", SubtractsEps, **how).failures] == ["eps-sign"]


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ("adam --choose eps=insideroot", "did you mean inside-root?"),
        ("adam --choose epsilon=outside", "has no choice 'epsilon'"),
        ("sgd.tape --choose eps=outside", "it has none"),
        ("adam --choose eps", "takes NAME=VALUE"),
    ],
)
def test_a_choice_that_does_not_exist_is_named(words, why, capsys):
    assert main(["check", *words.split(), "steplaw.fast:Adam"]) == 2
    assert why in capsys.readouterr().err


def test_a_snapshot_loads_only_in_its_own_dialect():
    keras = fast.Adam.dialect("adam.keras")([[1.0]])
    optim.Adam.dialect("adam.keras")([[1.0]]).load(keras.save())
    with pytest.raises(ValueError, match=r"is for adam\.keras, not for adam"):
        fast.Adam([[1.0]]).load(keras.save())
