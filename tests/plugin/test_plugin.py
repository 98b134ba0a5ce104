import re
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import ml_dtypes  # noqa: F401  # here, since pytester unloads what a run imports, and it loads once
import pytest

import steplaw
import steplaw.api  # and so does NumPy
from steplaw.report.untested import in_few_lines
from tests.protocol import kernels

pytest_plugins = "pytester"

ROOT = Path(__file__).parents[2]
SUBJECTS = """
import numpy as np


class Right:
    def __init__(self, params, lr):
        self.params, self.lr = params, lr

    def step(self, grads):
        for p, g in zip(self.params, grads):
            if g is not None:
                p -= self.lr * self.cleaned(g)

    def cleaned(self, g):
        return g


class ZeroesNaN(Right):
    def cleaned(self, g):
        return np.where(np.isnan(g), 0, g)
"""
DEVIATION = """
[[tool.steplaw.deviations]]
rule = "sgd.tape"
finding = "nan-zeroed"
reason = "on purpose"
"""
NAN_ZEROED = "NaN gradients are zeroed [[]nan-zeroed[]]"


@pytest.fixture
def project(pytester):
    def make(arguments, deviations=""):
        pytester.makepyprojecttoml(f"[tool.pytest.ini_options]\n{deviations}")
        test = f"import steplaw\ntest_it = steplaw.conformance_tests({arguments})"
        return pytester.makepyfile(test_mine=f"{SUBJECTS}\n{test}")

    return make


def _run(pytester, *arguments):
    return pytester.runpytest("-p", "no:hypothesispytest", "-p", "no:xdist", *arguments)


def _junit(path):
    """For each suite, the element that says how it did not pass."""
    cases = ElementTree.parse(path).iter("testcase")
    return {re.search(r"\[(.*)\]", each.get("name"))[1]: each.find("*[@message]") for each in cases}


def _is_skip(element):
    return getattr(element, "tag", None) == "skipped"


@pytest.mark.slow
def test_each_suite_gets_the_verdict_and_the_findings_of_a_whole_run(pytester, project):
    path = project("'sgd.tape', ZeroesNaN, quick=True")
    result = _run(pytester, "--junitxml=junit.xml")
    report = steplaw.check("sgd.tape", f"{path}:ZeroesNaN", quick=True)
    shown = _junit(pytester.path / "junit.xml")
    assert list(shown) == list(report.tested) and report.failures
    for suite, element in shown.items():
        touching = [each for each in report.failures if suite in each.checks]
        expected = "failure" if touching else None if report.tested[suite] else "skipped"
        assert getattr(element, "tag", None) == expected, suite
        for each in touching:
            call = f"steplaw.check('sgd.tape', ZeroesNaN, case={each.cases[0]!r})"
            is_in_full = str(each).partition("again: ")[0] in element.text and call in element.text
            assert is_in_full == (suite == each.checks[0]) and each.id in element.text
    assert any(len(each.checks) > 1 for each in report.failures)
    listed = ElementTree.parse(pytester.path / "junit.xml").iter("property")
    properties = {(each.get("name"), each.get("value")) for each in listed}
    assert ("resolution", str(report.resolution)) in properties and report.notes
    assert {("note", f"{each.text} [{each.id}]") for each in report.notes} <= properties
    assert shown["behaviour/scaled-gradients"].get("message").startswith("not tested: loss scaling")
    assert not any(";" in each.get("message") for each in shown.values() if _is_skip(each))
    assert shown["behaviour/resume"].get("message") == "not tested: resuming (save and load)"
    assert shown["behaviour/changed-options"].get("message").endswith("(configure): lr")
    result.stdout.fnmatch_lines(
        [
            "*= steplaw =*",
            "test_mine.py::test_it: test_mine:ZeroesNaN against sgd.tape * DOES NOT CONFORM",
            *(f"  {line}" for line in in_few_lines(report.not_tested)),
        ]
    )


def test_k_selects_among_suites_and_dtypes_and_each_dtype_is_checked_once(pytester, project):
    project(
        "'sgd.tape', Right, dtype=['float16', np.float64, 'float32'], case='rule', progress=print"
    )
    result = _run(pytester, "-v", "-s", "-k", "float64 or float16-rule/first")
    result.assert_outcomes(passed=3, deselected=3)
    result.stdout.fnmatch_lines(["*float16-rule/first-step*", "*float64-rule/later-steps*"])
    assert result.stdout.lines.count("diagnosis") == 2


def test_k_runs_only_what_it_selects_and_gives_no_verdict_on_the_rest(pytester, project):
    project("'sgd.tape', Right, progress=lambda check: print('running', check)")
    result = _run(pytester, "-s", "-k", "refusals or ranks")
    result.assert_outcomes(passed=2)
    ran = set(re.findall(r"running (\S+)", result.stdout.str()))
    assert ran == {"edges/refusals", "behaviour/ranks", "diagnosis"}
    result.stdout.fnmatch_lines(["* fails none of the selected suites"])


def test_notes_pass_unless_the_run_is_strict(pytester, project):
    note = "options that upstream refuses are accepted*"
    project("'sgd.tape', Right, case='edges'")
    result = _run(pytester, "-k", "refusals")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines([f"  note  {note}"])
    project("'sgd.tape', Right, case='edges', strict=True")
    _run(pytester, "-k", "refusals").assert_outcomes(failed=1)


def test_a_deviation_in_the_rootdir_is_an_expected_failure(pytester, project, monkeypatch):
    path = project("'sgd.tape', ZeroesNaN, case='edges/non-finite-data'", DEVIATION)
    monkeypatch.chdir(pytester.path.parent)
    result = _run(pytester, path, "-rx")
    result.assert_outcomes(xfailed=1)
    result.stdout.fnmatch_lines(["XFAIL *non-finite-data* - on purpose [[]nan-zeroed[]]"])
    result = _run(pytester, path, "--runxfail")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines([NAN_ZEROED, "*expected nan, got 0"])


def test_a_deviation_excuses_no_other_finding(pytester, project):
    deviation = DEVIATION.replace("nan-zeroed", "lr-sign")
    project("'sgd.tape', ZeroesNaN, case='edges/non-finite-data'", deviation)
    _run(pytester).assert_outcomes(failed=1)


def test_a_suite_that_the_rule_has_no_case_for_is_no_test(pytester, project):
    project("'sgd.autodiff', Right, case='edges'")  # this dialect refuses nothing
    collected = _run(pytester, "--collect-only", "-q").stdout.str()
    assert "edges/zeros" in collected and "edges/refusals" not in collected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rule": "sdg"}, "did you mean sgd?"),
        ({"dtype": "int8"}, "there is no dtype 'int8'"),
        ({"dtype": []}, "dtype lists no format"),
        ({"case": "nothing"}, "no case of sgd matches 'nothing'"),
        ({"profile": "fast"}, "sgd has no profile 'fast'"),
        ({"qiuck": True}, "unexpected keyword argument 'qiuck'"),
    ],
)
def test_a_bad_argument_is_named_at_once(arguments, message):
    with pytest.raises((steplaw.CheckError, TypeError), match=re.escape(message)):
        steplaw.conformance_tests(**{"rule": "sgd", "subject": "steplaw.fast:SGD", **arguments})


@pytest.mark.parametrize(
    ("subject", "deviations", "message"),
    [
        ("'absent.py:SGD'", "", "steplaw: there is no file absent.py"),
        ("Right", DEVIATION.replace("reason", "why"), "steplaw: *deviation 1 has the key 'why'*"),
    ],
)
def test_no_test_passes_if_no_check_can_be_made(pytester, project, subject, deviations, message):
    project(f"'sgd.tape', {subject}, case='rule'", deviations)
    result = _run(pytester)
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines([message])


def test_an_unrelated_run_imports_nothing_but_the_plugin(pytester):
    pytester.makepyfile(
        """
        import sys

        def test_modules():
            heavy = {"steplaw", "numpy", "ml_dtypes", "hypothesis", "typer", "rich"}
            loaded = {name for name in sys.modules if name.partition(".")[0] in heavy}
            assert loaded == {"steplaw", "steplaw.pytest_plugin"}
        """
    )
    result = pytester.runpytest_subprocess("-p", "no:hypothesispytest")
    result.assert_outcomes(passed=1)
    result.stdout.no_fnmatch_line("*= steplaw =*")


@pytest.mark.slow
def test_under_xdist_the_work_and_the_summary_come_once_with_a_stale_deviation(pytester, project):
    logged = "lambda check: print(check, file=open('log', 'a', 1))"
    project(f"'sgd.tape', Right, search=5, progress={logged}", DEVIATION)
    result = pytester.runpytest_subprocess("-n", "2", "--junitxml=junit.xml")
    assert result.ret == 0 and result.parseoutcomes()["passed"] > 20
    assert (pytester.path / "log").read_text().count("diagnosis") == 1
    assert result.stdout.str().count("  stale deviation no longer occurs: finding nan-zeroed;") == 1
    result.stdout.fnmatch_lines(
        ["  note  *accepts-refused*", "  not tested, since the subject lacks it:*"]
    )
    assert _junit(pytester.path / "junit.xml")["behaviour/search"] is None


@pytest.mark.live
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_command_is_started_only_after_the_fixture_that_builds_it(pytester):
    [built] = kernels.build(pytester.mkdir("build"))
    pytester.makepyfile(
        f"""
        import pathlib, shutil, pytest, steplaw

        KERNEL = pathlib.Path(__file__).with_name("kernel")

        @pytest.fixture(scope="module")
        def built():
            shutil.copy({built!r}, KERNEL)

        needs_it = pytest.mark.usefixtures("built")
        test_right = needs_it(steplaw.conformance_tests("sgd", [KERNEL], case="rule"))
        test_wrong = needs_it(steplaw.conformance_tests("sgd", ["false"], case="rule"))
        """
    )
    result = pytester.runpytest_subprocess("-v")
    result.assert_outcomes(passed=2, failed=2)
    result.stdout.fnmatch_lines(["*test_right*first-step* PASSED*", "steplaw: *false*"])


@pytest.mark.live
def test_from_an_installed_wheel_the_example_project_conforms_but_for_its_deviation(pytester):
    def output(*command):
        result = pytester.run(*command)
        assert result.ret == 0
        return result.outlines

    output(sys.executable, "-m", "venv", ".env")
    output(".env/bin/pip", "wheel", "--no-deps", ROOT)
    output(".env/bin/pip", "install", "pytest", *pytester.path.glob("steplaw-*.whl"))
    shutil.copytree(ROOT / "docs/examples/pytest_project", pytester.path, dirs_exist_ok=True)
    tested = output(".env/bin/pytest")
    assert re.search(r"= \d+ passed, \d+ skipped, \d+ xfailed in", tested[-1])
    checked = output(".env/bin/steplaw", "check", "sgd", "mine.py:MySGD")
    verdict = [line for line in checked if line.startswith(("known", "note", "not tested"))]
    assert verdict and all(f"  {line}" in tested for line in verdict)
    assert "steplaw test vectors" in "".join(output(".env/bin/steplaw", "vectors", "--schema"))
