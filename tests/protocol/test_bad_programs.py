"""Programs that misbehave, as shell scripts."""

import json
import os
import signal
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import pytest

from steplaw import check, identify
from steplaw.cases.plan import Plan
from steplaw.errors import CheckError, WrongRuleError
from steplaw.rules import BUILT_IN
from steplaw.subjects import PROGRAM_TIMEOUT, with_subject
from steplaw.subjects.program import MOST_STALLS, Program, ProgramSubject

SGD = BUILT_IN["sgd"]
FEW = "rule/later-steps"
CASE = next(Plan(SGD, only=FEW).cases())
SHORT, AMPLE = 0.5, 30  # seconds: for a program that will never answer, and for one that will


def program(step="echo ok", before="", offer="options lr momentum", end="echo ended", after=""):
    """It changes nothing, and does `step` when it is asked to."""
    script = f"""{before}
    printf 'steplaw-program 1\\nformats float32\\n{offer}\\nready\\n'
    {after}
    while read -r verb tag rest; do case $verb in
        case) echo begin $tag;;
        start) echo ok;;
        step) {step};;
        end) {end};;
    esac; done"""
    return ["sh", "-c", script]


def trace_of(command, timeout=AMPLE, case=CASE):
    return with_subject(lambda opened: opened(SGD).run(case), command, {}, timeout)


def is_gone(pid_file):
    """A process that nobody has waited for yet is dead all the same."""
    pid = pid_file.read_text().strip()
    for _ in range(200):
        state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True).stdout
        if state.strip()[:1] in (b"", b"Z"):
            return True
        time.sleep(0.05)
    return False


@pytest.mark.parametrize(
    ("command", "why"),
    [
        (["./absent"], "cannot be started: No such file"),
        (["/"], "cannot be started: Permission denied"),
        ([], "is empty"),
        (["true"], "gives no greeting .* exits with status 0"),
        (["sh", "-c", "echo usage; echo no GPU >&2; exit 3"], '(?s)status 3.*"usage".*no GPU'),
        (["cat"], "echoes its input"),
        (["yes", "a line of a log"], "floods its output"),
        (["cat", "/dev/zero"], "floods its output"),
        (["echo", "steplaw-program 9"], "speaks version 9"),
    ],
)
def test_no_greeting_is_no_check(command, why):
    with pytest.raises(CheckError, match=why):
        trace_of(command)


def test_silence_at_the_start_has_a_limit():
    with pytest.raises(
        CheckError, match=r"no greeting .* does not answer within 0\.5 s; it must flush"
    ):
        trace_of(["sleep", "100"], SHORT)
    assert PROGRAM_TIMEOUT < 15


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), float("inf")])
def test_the_timeout_is_checked(timeout):
    with pytest.raises(CheckError, match="above zero"):
        trace_of(program(), timeout)


@pytest.mark.parametrize(
    ("step", "kind", "said"),
    [
        ("echo last words >&2; kill -s SEGV $$", "crashed", "SIGSEGV;\nits standard error ends: l"),
        ("(echo SUMMARY: overflow; seq 99) >&2; exit 1", "crashed", "ends: SUMMARY: overflow"),
        ("exit 139", "crashed", "exits with status 139 (SIGSEGV)"),
        ("sleep 100 & exit 0", "crashed", "exits with status 0"),  # its child holds the pipes
        ("printf 'cells 0'; exit 1", "crashed", "exits with status 1"),
        ("echo 42", "crashed", 'expected cells, state, ok or an outcome in "42"'),
        ("printf '\\377\\376\\n'", "crashed", "breaks the protocol"),
        ("echo step 1; cat", "crashed", "breaks the protocol"),
        ("yes '# a comment, which is no answer'", "crashed", "floods its output"),
        ("cat /dev/zero", "crashed", "floods its output"),
        ("sleep 100", "timed-out", "does not answer within 0.5 s"),
        ("exec sleep 100 <&- >&- 2>&-", "timed-out", "does not answer"),
        ("while sleep 0.05; do echo; done", "timed-out", "does not answer"),
        ("yes looping >&2", "timed-out", "looping"),
    ],
)
def test_a_bad_step_is_a_stop(step, kind, said):
    trace = trace_of(program(step), SHORT if kind == "timed-out" else AMPLE)
    assert (trace.stop.kind, len(trace.frames)) == (kind, 1)
    assert said in trace.stop.message


def test_an_echo_after_the_greeting_is_named():
    command = program(after="cat")
    assert "echoes its input" in trace_of(command).stop.message


def test_a_crash_at_the_end_is_the_last_steps():
    trace = trace_of(program(end="kill -s ABRT $$"))
    assert "SIGABRT" in trace.stop.message
    assert len(trace.frames) == len(CASE.operations)


def test_a_program_that_stops_reading_does_not_block_us():
    large = next(Plan(SGD, only="behaviour/large-tensors").cases())
    deaf = program(after="sleep 100")
    assert trace_of(deaf, SHORT, large).stop.kind == "timed-out"


@pytest.mark.parametrize("step", ["cat /dev/zero", "head -c 50000000 /dev/zero >&2; echo refused"])
def test_a_flood_is_not_kept(step):
    tracemalloc.start()
    try:
        assert trace_of(program(step)).stop
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


def test_a_crash_does_not_stop_the_rest(tmp_path):
    step = f"mkdir {tmp_path}/once && kill -s SEGV $$; echo ok"
    with Program(program(step), AMPLE) as started:
        subject = ProgramSubject(SGD, started, {})
        assert subject.run(CASE).stop.kind == "crashed"
        assert subject.run(CASE).stop is None


def test_a_program_that_does_not_start_again_is_given_up(tmp_path):
    command = program("exit 1", before=f"mkdir {tmp_path}/once || exit 4")
    with Program(command, AMPLE) as started:
        subject = ProgramSubject(SGD, started, {})
        stops = [subject.run(CASE).stop.message for _ in range(MOST_STALLS + 2)]
    assert stops[1].startswith("started again") and "status 4" in stops[1]
    assert stops[-1] == f"not run, as {subject.gave_up}"


def test_giving_up_is_bounded_and_never_a_pass(steplaw):
    """A hang on refused options is only a note, but the cases after it must still count."""
    command = program("echo >> hangs; sleep 100", offer="options lr momentum weight_decay nesterov")
    flags = ["--case", "*/re[fu]*", "--quick", "--timeout", SHORT, "--json", "report.json"]
    status, printed = steplaw("check", "sgd", *flags, "--", *command)
    assert (status, Path("hangs").read_text()) == (1, "\n" * MOST_STALLS)
    assert "not run, as the program had stalled 3 times, first in edges/refusals" in printed
    assert not json.loads(Path("report.json").read_text())["conforms"]


@pytest.mark.parametrize("step", ["echo ok", "sleep 100", "kill -s SEGV $$", "echo nonsense"])
def test_no_grandchild_is_left(tmp_path, step):
    stubborn = f"(trap '' TERM HUP; sleep 100) & echo $! > {tmp_path}/pid"
    trace_of(program(step, before=stubborn), SHORT if "sleep" in step else AMPLE)
    assert is_gone(tmp_path / "pid")


def test_nothing_is_left_when_steplaw_itself_is_killed(tmp_path):
    pid = tmp_path / "pid"
    command = program(f"sleep 100 & echo $! > {pid}.new; mv {pid}.new {pid}; wait")
    check = [sys.executable, "-m", "steplaw", "check", "sgd", "--timeout", "99", "--", *command]
    with subprocess.Popen(check) as process:
        while not pid.exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal.SIGKILL)
    assert is_gone(pid)


def test_no_descriptor_is_left():
    before = len(os.listdir("/dev/fd"))
    trace_of(program("exit 1"))
    trace_of(program())
    for command in (["./absent"], program(offer="options k")):
        with pytest.raises(CheckError):
            trace_of(command)
    assert len(os.listdir("/dev/fd")) == before


@pytest.mark.parametrize("say", ["printf 'crashed %s\\n' '{}'", "printf '%s' '{}' >&2; exit 1"])
def test_its_words_are_shown_as_text(steplaw, say):
    Path("program.sh").write_text(program(say.format("\x1b[2J[bold]\u202e\rCONFORMS"))[2])
    status, printed = steplaw("check", "sgd", "--case", CASE.id, "--", "sh", "program.sh")
    assert status == (1 if "exit" in say else 2)
    assert "\\x1b[2J[bold]\\u202e CONFORMS" in printed
    assert printed.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("rule", "offer", "keywords", "error", "why"),
    [
        ("adam", "options lr\\nrules sgd", {}, WrongRuleError, "offers sgd, not adam"),
        ("sgd", "options momentum", {}, WrongRuleError, "takes no lr"),
        ("regression", "options lr", {}, WrongRuleError, '"rules regression"'),
        ("sgd", "options lr", {"fused": True}, CheckError, "takes no keyword 'fused'"),
        ("sgd", "options lr\\nkeywords mode", {"mode": "a\nend"}, CheckError, "one ASCII word"),
        ("sgd", "options lr", {"lr": "fast"}, CheckError, "lr cannot be 'fast'"),
    ],
)
def test_an_offer_that_does_not_suit(rule, offer, keywords, error, why):
    with pytest.raises(error, match=why):
        check(rule, program(offer=offer), keywords=keywords)


def test_the_offer_is_the_greetings():
    offer = "options learning_rate momentum decay\\nchangeable learning_rate\\nfeatures save"
    with Program(program(offer=offer), AMPLE) as started:
        subject = ProgramSubject(SGD, started, {"momentum": 0.5})
        offer = subject.offer
    assert (offer.options, offer.changeable, offer.fixed) == ({"lr"}, {"lr"}, {"momentum": 0.5})
    assert offer.saves and not offer.shows_state and "decay" in offer.remarks[0]


def test_a_format_that_is_not_offered_is_no_check(steplaw):
    words = ["check", "sgd", "--dtype", "float64", "--case", FEW, "--", *program()]
    assert steplaw(*words) == (
        2,
        "steplaw: nothing could be tested: it offers float32, not float64\n",
    )


def test_identify_starts_the_program_once(tmp_path):
    offer = "options lr momentum dampening maximize"
    command = program("echo refused", before=f"echo >> {tmp_path}/starts", offer=offer)
    with pytest.raises(CheckError, match="cannot take one step"):
        identify(command)
    assert (tmp_path / "starts").read_text() == "\n"
