"""`steplaw cases` and `steplaw verify`."""

import codecs
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from steplaw import check, fast
from steplaw.cases.plan import Plan
from steplaw.errors import CheckError
from steplaw.protocol.files import open_lines
from steplaw.rules import BUILT_IN
from steplaw.subjects.recorded import RecordedSubject
from tests.protocol.speaker import greeting_of, results_of

SGD = BUILT_IN["sgd"]
# Written by version 1. Never write them again: users keep such files, and they must still open.
STORED = Path(__file__).parent / "version-1"
CASES, RESULTS = ((STORED / f"{name}.txt").read_text() for name in ("cases", "results"))
FEW = "behaviour/late-gradients"


class Undamped(fast.SGD):
    def __init__(self, params, dampening=0.0, **options):
        super().__init__(params, **options)


@pytest.fixture
def verify(steplaw):
    def run(results=RESULTS, cases=CASES, flags=()):
        for name, content in {"cases": cases, "results": results}.items():
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return steplaw("verify", "cases", "results", *flags)

    return run


@pytest.fixture
def round_trip(steplaw, verify):
    def run(build, made_with=("--case", FEW), flags=(), **offer):
        status, cases = steplaw("cases", "sgd", *made_with)
        assert status == 0, cases
        return verify(results_of(SGD, build, cases, **offer), cases, flags)

    return run


def read_all(directory, cases, results):
    (directory / "cases").write_text(cases)
    (directory / "results").write_text(results)
    with open_lines(directory / "cases") as sent, open_lines(directory / "results") as got:
        return list(RecordedSubject(sent, got, "kernel").cases())


def test_version_1_files_still_open(verify):
    status, printed = verify()
    assert status == 0 and "behaviour  4 cases pass" in printed


def test_their_values_are_judged(verify):
    status, printed = verify(re.sub(r"(cells \d+ \d+ \d+) \w+", r"\1 42c80000", RESULTS, count=1))
    assert status == 1 and "got 100" in printed


@pytest.mark.slow
@pytest.mark.parametrize(("build", "status"), [(fast.SGD, 0), (Undamped, 1)])
def test_the_report_is_that_of_a_live_check(round_trip, build, status):
    live = check("sgd", build, case=FEW, shrink=False)
    Path("offer").write_text(greeting_of(SGD))
    flags = ["--json", "report.json", "--name", live.subject]
    verdict, printed = round_trip(build, ("--case", FEW, "--offer", "offer"), flags)
    written = json.loads(Path("report.json").read_text())
    # Only the commands differ, since a file of results is run again in another way.
    pairs = zip(live.findings, written["findings"], strict=True)
    findings = tuple(replace(each, again=theirs["again"]) for each, theirs in pairs)
    assert written["not_tested"][0].startswith("two instances")
    live = replace(live, not_tested=(written["not_tested"][0], *live.not_tested))
    live = replace(live, findings=findings, dialect_command=written["dialect_command"])
    assert (verdict, printed) == (status, f"{live}\n")
    assert Path("report.json").read_text() == live.to_json()


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r\r\n"),  # a terminal within a terminal
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        lambda text: re.sub(r"\b[0-9a-f]{8,}\b", lambda word: word[0].upper(), text),
        lambda text: text.replace("\n", " \n\n").replace(" ", " \t"),
        lambda text: b"WARNING: linker \xff\x1b[0m\nok\nready\nloading..." + text.encode(),
        lambda text: text + "Process finished\n",
        lambda text: text.rstrip(),
    ],
)
def test_results_as_other_systems_save_them(verify, saved):
    assert saved(RESULTS) != RESULTS
    assert verify(saved(RESULTS)) == verify()


def test_cases_as_powershell_saves_them(verify):
    assert verify(cases=CASES.replace("\n", "\r\n").encode("utf-16")) == verify()


@given(st.integers(0, len(RESULTS) - 2))
def test_results_cut_anywhere_are_truncated(tmp_path_factory, end):
    with pytest.raises(CheckError, match="is truncated"):
        read_all(tmp_path_factory.mktemp("cut"), CASES, RESULTS[:end])


@given(st.integers(len("steplaw-cases"), len(CASES) - 2))
def test_cases_cut_anywhere_are_truncated(tmp_path_factory, end):
    with pytest.raises(CheckError, match="is truncated"):
        read_all(tmp_path_factory.mktemp("cut"), CASES[:end], RESULTS)


@given(st.integers(CASES.index("\ncase "), len(CASES) - 2), st.sampled_from("09af-x#{"))
def test_a_changed_case_is_noticed(tmp_path_factory, at, character):
    changed = CASES[:at] + character + CASES[at + 1 :]
    # The rule and the format on a case's first line are for the program alone.
    is_opening = CASES[CASES.rindex("\n", 0, at) :].startswith("\ncase ")
    if changed != CASES and not is_opening:
        with pytest.raises(CheckError):
            read_all(tmp_path_factory.mktemp("changed"), changed, RESULTS)


def without_last(text, start, end):
    return text[: text.rindex(start)] + text[text.rindex(end) + len(end) :]


@pytest.mark.parametrize(
    ("cases", "results", "why"),
    [
        (CASES, "", "truncated, or not a program's output"),
        (CASES, without_last(RESULTS, "begin", "ended\n"), "truncated in behaviour/resume/"),
        (CASES, RESULTS + "begin 0123\n", "made for other cases"),
        (CASES, RESULTS + RESULTS, "a second run begins"),
        (CASES, RESULTS.replace("\nok", "\nx=1\nok", 1), 'line 9, in behaviour/.* "x=1"'),
        (CASES, RESULTS.replace("formats float32", "formats float64"), "offers float64"),
        (CASES, CASES, "echoes its input"),
        (RESULTS, CASES, "name the cases first"),
        ("hello", RESULTS, "not a file that `steplaw cases` wrote"),
        (CASES.replace("cases 1", "cases 2"), RESULTS, "has version 2"),
        (CASES.replace('"seed": 0', '"seed": "0"'), RESULTS, "line 2: .* damaged"),
        (without_last(CASES, "\ncase ", "\nend"), RESULTS, "holds 5 runs of the 6"),
        (CASES + CASES, RESULTS, "something follows its last line"),
    ],
    ids=range(13),
)
def test_bad_files_get_no_verdict(verify, cases, results, why):
    status, printed = verify(results, cases, ["--json", "report.json"])
    assert status == 2 and re.search(why, printed)
    assert not Path("report.json").exists()


@pytest.mark.parametrize("other", [("--seed", "1"), ("--with", "profile=plain")])
def test_results_of_other_cases_get_no_verdict(steplaw, verify, other):
    _, cases = steplaw("cases", "sgd", "--case", FEW)
    _, others = steplaw("cases", "sgd", "--case", FEW, *other)
    status, printed = verify(results_of(SGD, fast.SGD, others), cases)
    assert status == 2 and "made for other cases" in printed


def test_cases_beyond_the_features_are_left_out(verify):
    status, printed = verify(RESULTS.replace("features save", "features"))
    assert status == 0 and "behaviour  3 cases pass" in printed
    assert "resuming (save and load)" in printed


@pytest.mark.parametrize("options", ["lr momentum", "learning_rate momentum"])
def test_a_narrower_offer_needs_its_own_cases(round_trip, options):
    status, printed = round_trip(fast.SGD, options=options)
    assert status == 2 and "`steplaw cases sgd --offer results`" in printed
    status, printed = round_trip(fast.SGD, ("--case", FEW, "--offer", "results"), options=options)
    assert status == 0 and "lacks it: the options dampening" in printed


def test_a_wider_offer_gets_no_credit(round_trip):
    Path("offer").write_text(greeting_of(SGD, options="lr momentum"))
    status, printed = round_trip(Undamped, ("--case", FEW, "--offer", "offer"))
    assert status == 0 and "lacks it: the options dampening" in printed


def test_keywords_and_profiles(round_trip):
    bits = ("--case", next(Plan(SGD, only="bits").cases()).id, "--with")
    flags = ["--profile", "torch-fma"]
    assert round_trip(fast.SGD, (*bits, "profile=torch-fma"), flags, keywords="profile")[0] == 0
    assert round_trip(fast.SGD, (*bits, "profile=plain"), flags, keywords="profile")[0] == 1


def test_strict_and_deviations(round_trip):
    only = ("--case", "edges/refusals/momentum+dampening+nesterov")
    assert round_trip(Undamped, only)[0] == 2  # a note, and no step that could have failed
    assert round_trip(Undamped, only, ["--strict"])[0] == 1
    deviation = 'rule = "sgd"\nfinding = "*"\nsubject = "./kernel"\nreason = "as intended"'
    Path("pyproject.toml").write_text(f"[[tool.steplaw.deviations]]\n{deviation}")
    assert round_trip(Undamped)[0] == 1
    assert round_trip(Undamped, flags=["--name", "./kernel", "--json", "report.json"])[0] == 0
    assert json.loads(Path("report.json").read_text())["findings"][0]["severity"] == "known"


def test_a_failure_spares_the_files(steplaw, verify):
    assert verify(flags=["--json", "results"])[0] == 2
    assert steplaw("cases", "sgd", "--case", "nothing", "--output", "cases")[0] == 2
    assert (Path("cases").read_text(), Path("results").read_text()) == (CASES, RESULTS)


def test_results_that_decline_every_real_case_give_no_verdict(round_trip):
    class OnlyEmpty(fast.SGD):
        def __init__(self, params, **options):
            if any(param.size for param in params):
                raise NotImplementedError("whole tiles only")
            super().__init__(params, **options)

    status, printed = round_trip(OnlyEmpty, ("--case", "behaviour/empty-tensors"), ["--strict"])
    assert status == 2 and "--cells" in printed


def test_a_lost_line_is_seen_from_the_next_step(steplaw, verify):
    _, cases = steplaw("cases", "sgd", "--case", "rule/later-steps/momentum.1")
    lines = results_of(SGD, fast.SGD, cases).splitlines(keepends=True)
    del lines[[n for n, line in enumerate(lines) if line.startswith("cells 0 ")][1]]
    status, printed = verify("".join(lines), cases)
    assert status == 2 and "lost a `cells` line in rule/later-steps/momentum.1" in printed


def test_a_lost_line_is_seen_from_the_count(verify):
    status, printed = verify(re.sub(r"(?m)^ok$", "ok lines=99", RESULTS, count=1))
    assert status == 2 and "printed 99 lines" in printed
