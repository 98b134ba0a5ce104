"""Real C, through the header that `steplaw init c` writes."""

import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from steplaw import CheckError, check, identify
from steplaw.cases.plan import Plan
from steplaw.rules import BUILT_IN
from tests.protocol.kernels import STEPS, STRIDED, WARNINGS, build, filled
from tests.rules import WITH_A_CLASS

pytestmark = [
    pytest.mark.live,
    pytest.mark.skipif(not (shutil.which("cc") and shutil.which("c++")), reason="no compiler"),
]

FUSED = ("-O2", "-ffp-contract=fast", *["-mfma"] * (platform.machine() == "x86_64"))
LOOP = "for (size_t i = 0; i < size; i++) {"
PAGE = Path(__file__).parents[2] / "docs" / "programs.md"


def declined(report):
    """The template offers neither groups nor loss scaling."""
    others = [each for each in report.not_tested if not each.startswith(NEVER_TESTED)]
    return [each.partition(": ")[2] for each in others]


NEVER_TESTED = ("parameter groups", "loss scaling", "left out of a quick run", "two instances")


@pytest.mark.parametrize(
    ("flags", "edits", "is_plain"),
    [
        (("-O0", "-ffp-contract=off"), STRIDED, True),
        (FUSED, {}, False),
        (("-O3", "-march=native", "-std=gnu99"), {}, None),
    ],
    ids=["plain", "fused", "native"],
)
def test_a_right_kernel_passes_however_it_is_built(tmp_path, flags, edits, is_plain):
    report = check("sgd", build(tmp_path, flags=flags, edits=edits), quick=not is_plain)
    assert report, str(report)
    untested = {name.partition("/")[2] for name, count in report.tested.items() if not count}
    assert untested == {
        "subnormals",
        "group-options",
        "changing-groups",
        "scaled-gradients",
        "skipped-steps",
        *("two-instances", "live-snapshot", "load-keeps-snapshot"),
    }
    assert is_plain in (None, "plain" in report.profiles)  # so the fused build does fuse
    assert declined(report) == ([] if edits else ["it takes contiguous arrays only"])


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["adam", "storm", "storm.caffe2", "regression"])
def test_other_rules(tmp_path, rule):
    sparse = {"save state": "save state sparse"} if BUILT_IN[rule].takes_sparse else {}
    report = check(rule, build(tmp_path, rule, edits=sparse), quick=True)
    assert report, str(report)
    assert set(declined(report)) <= {"it takes contiguous arrays only"}


def test_float64_under_sanitizers(tmp_path):
    flags = ("-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
    command = build(tmp_path, flags=flags, edits=STRIDED, dtype="float64")
    report = check("sgd", command, dtype="float64", quick=True)
    assert report and report.profiles == ("plain",), str(report)


def failure_of(directory, edits, environment=()):
    report = check("sgd", ["env", *environment, *build(directory, edits=edits)], quick=True)
    assert not report
    return report, {each.id: str(each) for each in report.failures}


def test_an_overrun(tmp_path):
    _, failures = failure_of(tmp_path, {LOOP: LOOP.replace("< size", "< (size + 3) / 4 * 4")})
    assert "memory outside the parameter's cells is written" in failures["out-of-bounds"]
    assert "writes outside the cells of momentum_buffer" in failures["crashed"]


def test_an_uninitialized_buffer(tmp_path):
    edits = {
        "save state": "",
        "int started;": "int started; float *buffer;",
        "buffer = p->momentum_buffer": (
            "buffer = p->buffer = p->buffer ? p->buffer : malloc(size * sizeof(float))"
        ),
        "weight * g : g;": "weight * g : momentum * buffer[i] + g;",
    }
    _, failures = failure_of(tmp_path, edits, ["MALLOC_PERTURB_=165"])
    first = next(iter(failures.values()))
    assert "step 1," in first and "momentum=" in first


def test_a_segmentation_fault(tmp_path):
    crash = 'if (!p->grad.data) fputs("no gradient\\n", stderr);'
    report, failures = failure_of(tmp_path, {"if (!p->grad.data) continue;": crash})
    assert list(failures) == ["crashed"]
    for words in ("g=-", "dies of SIGSEGV", "its standard error ends: no gradient"):
        assert words in failures["crashed"]
    assert report.tested["bits/profiles"] and report.profiles  # the last cases have still run


def test_a_contiguous_kernel_that_does_not_say_so(tmp_path):
    _, failures = failure_of(tmp_path, {"CONTIGUOUS_ONLY 1": "CONTIGUOUS_ONLY 0"})
    assert "strides-ignored" in failures


def test_keywords_and_refusals(tmp_path):
    refusal = 'if (steplaw_keyword("mode")) { steplaw_refuse(steplaw_keyword("mode")); return; }'
    command = build(tmp_path, edits={"save state": "\\nkeywords mode", LOOP: refusal + LOOP})
    assert check("sgd", command, case="rule/first-step")
    with pytest.raises(CheckError, match=r"cannot take one step.*: shy"):
        check("sgd", command, case="rule/first-step", keywords={"mode": "shy"})


def test_identify(tmp_path):
    found = identify(build(tmp_path, flags=("-O2", "-ffp-contract=off")))
    assert (bool(found), found.rule, found.profiles) == (True, "sgd", ("plain",))


def test_offline_gives_the_live_report(tmp_path, steplaw):
    edits = {" weight_decay nesterov": " nesterov", "weight * g : g": "weight * g : weight * g"}
    [kernel] = build(tmp_path, edits=edits)
    subprocess.run(f"{kernel} < /dev/null > offer", shell=True, check=True)
    steplaw("cases", "sgd", "--quick", "--offer", "offer", "--output", "cases")
    subprocess.run(f"{kernel} < cases > results", shell=True, check=True)
    live = steplaw("check", "sgd", "--quick", "--no-shrink", "--", kernel)
    offline = steplaw("verify", "cases", "results", "--name", kernel)
    # Only the commands differ, since a file of results is run again in another way.
    command = re.compile(r"(?m)^ .*(steplaw (check|cases|verify) | < ).*\n")
    assert (offline[0], command.sub("", offline[1])) == (live[0], command.sub("", live[1]))
    assert live[0] == 1 and "dampening is applied on the first step" in live[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "dtype"),
    [*((rule, "float32") for rule in WITH_A_CLASS), ("adam", "bfloat16")],
)
def test_a_starting_point_compiles_cleanly_and_fails(steplaw, rule, dtype):
    steplaw("init", "c", "--rule", rule, "--dtype", dtype)
    for compiler in (["cc", "-std=c99"], ["c++", "-x", "c++", "-std=c++11"]):
        subprocess.run([*compiler, *WARNINGS, "kernel.c", "-o", "kernel"], check=True)
    only = ["--dtype", dtype, "--case", next(Plan(BUILT_IN[rule]).cases()).id, "--no-shrink"]
    status, printed = steplaw("check", rule, *only, "--", "./kernel")
    assert status == 1 and "expected" in printed


def test_the_walk_through(tmp_path, monkeypatch):
    """Runs the page's commands in order, and puts its C where it says."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    verdicts = []
    for language, block in re.findall(r"(?ms)^```(c|console)\n(.*?)^```", PAGE.read_text()):
        if language == "c":
            assert block == (STEPS / "sgd.c").read_text()
            kernel = tmp_path / "kernel.c"
            kernel.write_text(filled(kernel.read_text(), block))
        for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", block):
            run = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
            assert run.returncode == ("DOES NOT CONFORM" in shown), run.stderr
            pattern = ".*".join(map(re.escape, re.split(r"\s*\.\.\.\s*", shown.strip())))
            assert re.fullmatch(pattern, run.stdout.strip(), re.DOTALL), run.stdout
            verdicts += re.findall("(?m)^CONFORMS|^DOES NOT CONFORM", run.stdout)
    assert verdicts == ["CONFORMS", "CONFORMS"]
