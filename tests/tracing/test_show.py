"""`steplaw show` on NumPy code: what it prints and writes, and that it never guesses."""

from textwrap import indent

import pytest

import steplaw
from steplaw.cli import main
from tests.tracing.reading import read

CLASS = """
import copy, functools, itertools, math, operator, pickle, random, struct, sys, time
from math import sqrt
import numpy as np

CALLS, TALLY, COUNTER = 0, [0], itertools.count()

def remembered(seen=[]):
    seen.append(0)
    return len(seen)

class Sgd:
    calls = 0

    def __init__(self, params, lr=0.1, momentum=0.9):
        self.params, self.lr, self.momentum, self.t = params, lr, momentum, 0
        self.buffers = [np.zeros_like(p) for p in params]

    def step(self, grads):
        global CALLS
        self.t += 1
        t, lr, wrong = self.t, self.lr, False
        for p, g, buffer in zip(self.params, grads, self.buffers):
            if g is None:
                continue
            buffer *= self.momentum
            buffer += g
{}
            p -= lr * buffer
            if wrong:
                p -= lr * g
"""


@pytest.fixture
def with_lines(tmp_path):
    def write(lines=""):
        (path := tmp_path / "mine.py").write_text(CLASS.format(indent(lines, " " * 12)))
        return f"{path}:Sgd"

    return write


def test_it_prints_the_update_and_writes_a_rule_that_the_code_passes(with_lines, tmp_path, capsys):
    subject, rule = with_lines(), tmp_path / "rule.py"
    assert main(["show", subject, "-o", str(rule)]) == 0
    assert capsys.readouterr().out.splitlines()[1:] == [
        "  buffers' = buffers * momentum + g",
        "  p' = p - lr * buffers'",
        "Over the reals, this is the rule sgd.",
    ]
    report = steplaw.check(f"{rule}:RULE", subject, case="rule", jobs=0)
    assert report.conforms and "shares its mistakes" in str(report)
    assert main(["show", subject, "-o", str(tmp_path / "mine.py")]) == 2


@pytest.mark.parametrize(
    ("lines", "status", "said"),
    [
        ("", 0, "THE SAME as sgd"),
        ("wrong = t == 100_000", 1, "at step 100000"),
        ("wrong = 0.0123 < lr < 0.0124", 1, "lr=0.01235"),
        ("wrong = t * t > 1e14", 2, "CANNOT TELL"),
    ],
)
def test_the_status_says_whether_the_formulas_are_the_same(lines, status, said, with_lines, capsys):
    assert main(["show", with_lines(lines), "--against", "sgd"]) == status
    printed = capsys.readouterr().out
    assert said in printed and ("setting the count" in printed) == ("100_000" in lines)


def swallowed(line):
    return f"try:\n    {line}\nexcept BaseException:\n    pass"


LATE = "100_000"
WAYS_OUT = [
    *(f"wrong = {test}" for test in [
        f"t > {LATE}",
        f"t % {LATE} == 0",
        f"int(t) == {LATE}",
        f"float(t) > {LATE}",
        f"isinstance(t, int) and t > {LATE}",
        f"type(t) is int and t > {LATE}",
        f"t.__class__ is int and t > {LATE}",
        "str(t) == '100000'",
        "f'{t}' == '100000'",
        "'%d' % t == '100000'",
        f"t in {{{LATE}}}",
        f"t in [{LATE}]",
        f"hash(t) == {LATE}",
        "t.bit_length() > 20",
        f"len(range(t)) > {LATE}",
        "sqrt(t) > 1000",
        "math.log(t) > 20",
        f"operator.gt(t, {LATE})",
        f"round(t) > {LATE}",
        f"copy.deepcopy(t) > {LATE}",
        f"pickle.loads(pickle.dumps(t)) > {LATE}",
        "struct.pack('i', t)[2] > 0",
        f"np.array([t, t]).sum() > {LATE}",
        "lr.hex() == '0x1.8p-9'",
        "np.float32(lr) == 0.0123",
        "math.isclose(lr, 0.0123)",
        "np.abs(g).max() > 1e9",
        "(g > 1e9).any()",
        "g.tobytes() == b''",
        "g.size == 4099",
        "g.shape == (17, 19)",
        "g.ndim == 5",
        "random.random() < 1e-9",
        "np.random.rand() < 1e-9",
        "time.time() < 0",
        f"next(COUNTER) > {LATE}",
        f"remembered() > {LATE}",
    ]),
    f"CALLS += 1; wrong = CALLS > {LATE}",
    f"TALLY[0] += 1; wrong = TALLY[0] > {LATE}",
    f"Sgd.calls += 1; wrong = Sgd.calls > {LATE}",
    f"sys.calls = getattr(sys, 'calls', 0) + 1; wrong = sys.calls > {LATE}",
    f"self.log = getattr(self, 'log', '') + '.'; wrong = len(self.log) > {LATE}",
    f"self.seen = getattr(self, 'seen', []) + [0]; wrong = len(self.seen) > {LATE}",
    f"if t > {LATE}: raise RuntimeError",
    swallowed(f"wrong = [0, 1][t > {LATE}]"),
    swallowed("wrong = g.flat[0] > 1e9"),
]  # fmt: skip


@pytest.mark.parametrize("lines", WAYS_OUT)
def test_a_fault_behind_a_way_out_of_the_trace_is_never_called_the_same(lines, with_lines):
    try:
        is_same = read(with_lines(lines), "sgd").is_same
    except steplaw.CheckError:
        is_same = None
    assert is_same is not True


def test_a_refusal_has_the_users_line_even_if_it_is_swallowed(with_lines, capsys):
    assert main(["show", with_lines(swallowed("np.linalg.qr(g)"))]) == 2
    assert "mine.py, line 29: the operation qr is not modelled" in capsys.readouterr().err


def test_a_formula_that_the_real_code_does_not_follow_is_not_shown(with_lines):
    with pytest.raises(steplaw.CheckError, match="does not follow the formula"):
        read(with_lines("wrong = len(self.params) > 1"))


def test_a_failure_without_a_cause_shows_the_two_formulas(with_lines):
    subject = with_lines("p -= lr * np.sign(g) * np.sqrt(np.abs(p * g * buffer)) / 7")
    report = steplaw.check("sgd", subject, case="rule/first-step")
    assert "sqrt(abs(p * g * " in str(report) and "the rule's:" in str(report)


def test_names_from_the_code_stay_text_in_the_rule():
    def step(p, g, ar, state, lr=0.1):
        ar += g
        state += ar
        p -= lr * state

    class Odd:
        def __init__(self, params, lr=0.1):
            self.params, self.lr, self.kept = params, lr, [{} for _ in params]

        def step(self, grads):
            for p, g, kept in zip(self.params, grads, self.kept, strict=True):
                kept[name] = kept.get(name, 0) + g
                p -= self.lr * kept[name]

    name = 'a"); import os  # \n'
    assert list(read(step).rule.state) == ["ar", "state", "step"]
    assert list(read(Odd).rule.state) == [name]


class Anchored:
    """It is pulled back to where it began. Its momentum starts only once it is switched on."""

    def __init__(self, params, lr=0.1, momentum=0.0):
        self.params, self.lr, self.momentum = params, lr, momentum
        self.anchors, self.buffers = [p.copy() for p in params], [None for _ in params]

    def configure(self, **options):
        vars(self).update(options)

    def step(self, grads):
        for n, (p, g) in enumerate(zip(self.params, grads, strict=True)):
            if g is None:
                continue
            if self.momentum:
                old = self.buffers[n]
                g = self.buffers[n] = g.copy() if old is None else self.momentum * old + g / 2
            p -= self.lr * (g + p - self.anchors[n])


def test_code_is_not_blamed_for_what_its_reading_could_not_show():
    report = steplaw.check(read(Anchored).rule, Anchored, case="behaviour", quick=True, jobs=0)
    assert report.conforms and "starts from a copy" in str(report), str(report)
