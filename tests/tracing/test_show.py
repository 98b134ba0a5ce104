"""`steplaw show` on NumPy code: what it prints and writes, and that it never guesses."""

import math
from textwrap import indent

import numpy as np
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
    # No replay reaches this branch, so each of these must be modelled or refused.
    *(f"if t * t == {LATE}**2: {line}" for line in [
        "p[...] = p.astype('f2')",
        "p[...] = np.array(p, 'int32')",
        "p *= 2 * np.full_like(p, 0.5, np.int32)",
        "q = p.flatten(); q += lr * g.flatten(); wrong = True",
        "q = p.astype(np.float32); q += lr * g; wrong = True",
        "p += (g > 0) + (g > 0) - 2.0 * (g > 0)",
        "p *= np.linalg.norm(g, 2) / np.linalg.norm(g) if g.ndim == 2 else 1",
    ]),
    f"if t == {LATE}: p *= math.copysign(1, -0.0 * t)",  # which the reals cannot tell from 1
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


def adam_with_a_count_up_to(limit):
    def step(p, g, m, v, t, lr=0.001, beta1=0.9, beta2=0.999, eps=1e-8):
        m[...], v[...] = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g
        t = min(t, limit)
        p -= lr * m / (1 - beta1**t) / (np.sqrt(v / (1 - beta2**t)) + eps)

    return step


@pytest.mark.parametrize(("limit", "is_same"), [(5000, False), (100_000, False), (np.inf, True)])
def test_a_count_that_stops_is_found(limit, is_same):
    assert read(adam_with_a_count_up_to(limit), "adam").is_same is is_same


def test_a_root_that_may_be_zero_is_not_taken_for_positive(with_lines):
    lines = "wrong = 2 * lr > 5 and not sqrt((2 * lr - 7) * (2 * lr - 7)) > 0"
    assert read(with_lines(lines), "sgd").is_same is None


def test_no_replay_takes_a_negative_option_or_the_edge_of_a_constructors_range():
    class Guarded:
        def __init__(self, params, lr=0.1, beta=0.9):
            if lr < 0 or beta > 1:
                raise ValueError
            self.params, self.lr, self.beta = params, lr, beta

        def step(self, grads):
            for p, g in zip(self.params, grads, strict=True):
                p -= max(self.lr, -1) / (1 - self.beta) * g

    assert "p' = p - max(lr, -1) / (1 - beta) * g" in str(read(Guarded))


def test_a_tuple_of_options_stays_a_tuple():
    def step(p, g, lr=0.1, limits=(0.5, 2.0)):
        p -= lr * np.clip(g, -limits[0], limits[1])

    def swapped(p, g, lr=0.1, limits=(0.5, 2.0)):
        step(p, g, lr, limits[::-1])

    rule = read(step).rule
    assert [option.default for option in rule.options] == [0.1, 0.5, 2.0]
    assert steplaw.check(rule, step, case="rule", jobs=0).conforms
    assert not steplaw.check(rule, swapped, case="rule", jobs=0, shrink=False).conforms


def test_a_function_on_lists_is_read():
    def in_place(params, grads, buffers, lr=0.1, momentum=0.9):
        for p, g, buffer in zip(params, grads, buffers, strict=True):
            buffer[...] = momentum * buffer + g
            p -= lr * buffer

    def returning(params, grads, state_steps, lr=0.1):
        steps = [t + 1 for t in state_steps]
        return [p - lr * g / t for p, g, t in zip(params, grads, steps, strict=True)], steps

    assert read(in_place).built_in == "sgd"
    assert "p' = p - lr * g / t" in str(read(returning))


def test_a_sum_over_all_parameters_is_seen_though_it_acts_on_no_usual_input():
    def clipped(params, grads, lr=0.1):
        norm = np.sqrt(sum(np.sum(g * g) for g in grads))
        for p, g in zip(params, grads, strict=True):
            p -= lr * g / max(1, norm / 1e6)

    assert "each sum is over all parameters" in str(read(clipped))


def test_a_comparison_with_the_largest_cell_is_read(with_lines):
    assert read(with_lines("wrong = np.abs(g).max() > 20"), "sgd").is_same is False
    with pytest.raises(steplaw.CheckError, match=r"line 28: .* no error bound for the maximum"):
        read(with_lines("g = g / g.max()"))


def drops_nan(p, g, lr=0.1):
    p -= lr * np.nan_to_num(g)


def multiplies_by_zero(p, g, lr=0.1):
    p -= (lr / (1 + lr) if lr else 0) * g


def branches_on_nan(p, g, lr=0.1):
    p -= lr * (g / (1 + np.sum(g * g)) if np.sum(g * g) <= 1 else g)


def rests_at_first(p, g, t, lr=0.1):
    if t > 5:
        p -= lr * g


def is_undefined_at_step_3(p, g, t, lr=0.1):
    p -= lr * g * np.sqrt(np.abs(lr) + (t - 2) * (t - 4))


def follows_a_schedule(p, g, t, lr=0.1):
    stairs = math.floor(t / 3) + math.ceil(t / 5) + t // 2
    p -= lr * g * (2 + math.cos(t)) * math.exp(-t / 2**20) / (math.log(t + 1) + stairs)


def multiplies_matrices(p, g, lr=0.1):
    p -= lr * (g - g @ g.T @ g / 64 if g.ndim == 2 else g)


def takes_no_vector(p, g, lr=0.1):
    p -= lr * (g if g.ndim == 0 else g - g.sum(axis=-2, keepdims=True) / g.shape[1] / 2)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "step",
    [
        drops_nan,
        multiplies_by_zero,
        branches_on_nan,
        rests_at_first,
        is_undefined_at_step_3,
        follows_a_schedule,
        multiplies_matrices,
        takes_no_vector,
    ],
)
def test_code_conforms_to_the_rule_that_is_read_from_it(step):
    report = steplaw.check(read(step).rule, step, quick=True, jobs=0, shrink=False)
    assert report.conforms, str(report)
    says_nothing_of_nan = step in (drops_nan, multiplies_by_zero, branches_on_nan)
    assert ("--without non-finite" in str(report)) == says_nothing_of_nan


def test_state_that_is_still_zero_after_the_first_step_is_a_number():
    def step(p, g, m, v, t, lr=0.1):
        if t > 1:
            m += g / (1 + v)
            p -= lr * m
        v[...] = g * g

    shown = read(step)
    assert "new_m = ar.zero" in shown.source
    assert steplaw.check(shown.rule, step, quick=True, jobs=0, shrink=False).conforms
