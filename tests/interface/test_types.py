"""The types catch mistakes, and say what the rules say."""

import inspect
import re
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

import steplaw
from steplaw import fast, optim
from steplaw.api import CheckKeywords
from steplaw.interface import signatures
from steplaw.interface.constructors import signature_of
from steplaw.numbers.arithmetic import N
from steplaw.rules import BUILT_IN

CALLER = Path(__file__).with_name("caller.py.txt")
CHECKERS = {
    "mypy": ["--strict"],
    "pyright": ["--pythonpath", sys.executable],
}


@pytest.mark.live
@pytest.mark.parametrize("checker", CHECKERS)
def test_each_mistake_is_flagged_and_no_right_call(checker, tmp_path):
    pytest.importorskip(checker)
    shutil.copy(CALLER, tmp_path / "caller.py")
    command = [sys.executable, "-m", checker, *CHECKERS[checker], "caller.py"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    flagged = {int(line) for line in re.findall(r"caller\.py:(\d+)[:\d -]* error", printed)}
    lines = enumerate(CALLER.read_text().splitlines(), 1)
    assert flagged == {number for number, line in lines if line.endswith("# wrong")}, printed


def test_the_right_calls_on_optimizers_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    program, names = CALLER.read_text().partition("    report = ")[0], {}
    exec(program, names)
    names["right"]()
    assert (names["p"] != 1).all()


def untyped(signature):
    return [(each.name, each.kind, each.default) for each in signature.parameters.values()]


@pytest.mark.parametrize("name", signatures.__all__)
@pytest.mark.parametrize("module", [optim, fast])
def test_a_class_has_the_options_and_defaults_of_its_rule(module, name):
    cls = getattr(module, name)
    assert cls.definition.class_name == name
    assert untyped(inspect.signature(cls.__init__)) == untyped(signature_of(cls.definition))
    hints = get_type_hints(cls.__init__)
    options = {each.keyword: hints[each.keyword] for each in cls.definition.upstream_spellings}
    for method in (cls.configure, cls.add_group):
        [keywords] = get_args(get_type_hints(method)["options"])
        assert get_type_hints(keywords) == options


@pytest.mark.parametrize("name", signatures.__all__)
def test_a_constructor_hands_each_option_on_under_its_own_name(name):
    class Recording(getattr(fast, name)):
        def _start(self, params, options, profile, precision, seed):
            self.got = {**options, "profile": profile, "precision": precision, "seed": seed}

    given = {keyword: keyword for keyword in list(inspect.signature(Recording).parameters)[1:]}
    assert Recording([], **given).got == given


@pytest.mark.parametrize("module", [optim, fast])
def test_every_rule_with_a_class_has_one_whose_source_opens(module):
    for name in filter(None, (rule.class_name for rule in BUILT_IN.values())):
        cls = getattr(module, name)
        assert inspect.getsource(cls).startswith(f"class {name}(") and cls.__doc__


@pytest.mark.parametrize("name", [name for name, rule in BUILT_IN.items() if rule.class_name])
def test_a_step_is_given_the_options_that_its_annotation_names(name):
    rule = BUILT_IN[name]
    declared = get_type_hints(get_type_hints(rule.step)["o"].__origin__)
    given = {}
    for field in fields(rule.options_type):
        if option := field.metadata.get("option"):
            number = N | None if option.none_when_off else N
            given[field.name] = bool if option.is_flag else int if option.is_count else number
    declared.pop("chosen", None)
    assert declared == given


def test_the_plugin_types_every_keyword_of_check():
    hints = get_type_hints(steplaw.check)
    others = hints.keys() - {"rule", "subject", "dtype", "return"}
    assert get_type_hints(CheckKeywords) == {name: hints[name] for name in others}
