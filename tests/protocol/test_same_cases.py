"""A class sees the same cases, and gives the same traces, in this process and over the wire."""

from dataclasses import fields, is_dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steplaw import fast
from steplaw.cases.case import AddGroup, Idle
from steplaw.cases.formats import under
from steplaw.cases.plan import Plan
from steplaw.cases.search import Drawing
from steplaw.numbers.formats import FLOAT32, FORMATS
from steplaw.protocol.files import open_lines
from steplaw.protocol.greeting import FEATURES, Greeting
from steplaw.protocol.stored import Head, write_cases
from steplaw.rules import BUILT_IN
from steplaw.running.subject import SCALING, run_once
from steplaw.subjects.libraries import adapted
from steplaw.subjects.program import agree
from steplaw.subjects.recorded import RecordedSubject
from tests.protocol.speaker import results_of
from tests.rules import fast_twin

SGD = BUILT_IN["sgd"]
OF_INSTANCES = ("two-instances", "live-snapshot", "load-keeps-snapshot")


def plain(value):
    """Data that `==` compares bit for bit."""
    match value:
        case np.ndarray():
            return value.dtype.name, value.shape, value.tobytes()
        case AddGroup(count):  # the wire repeats the options that it shares with the first group
            return AddGroup, count
        case dict():
            return {key: plain(each) for key, each in value.items()}
        case list() | tuple():
            return [plain(each) for each in value]
        case _ if is_dataclass(value):
            return type(value), [plain(getattr(value, each.name)) for each in fields(value)]
    return repr(float(value)) if type(value) in (int, float) else value


def seen(trace):
    """The wire keeps neither the shape of a state nor the type of an exception."""
    frames = []
    for frame in trace.frames:
        state = [{n: np.ravel(v) for n, v in each.items() if v.size} for each in frame.state]
        frames.append(plain(replace(frame, state=state if any(state) else [])))
    return frames, trace.stop and trace.stop.kind, [seen(each) for each in trace.controls]


def compare(directory, rule, build, cases):
    """Gives the traces."""
    options, fmt = tuple(option.name for option in rule.options), cases[0].fmt
    greeting = Greeting((fmt.name,), options, options, (), (*FEATURES, "groups"), (rule.name,))
    _, terms = agree(rule, "speaker", greeting, {})
    text = "".join(write_cases(Head(Plan(rule, fmt), greeting, {}), terms, cases))
    (directory / "cases").write_text(text)
    (directory / "results").write_text(results_of(rule, build, text))
    direct, traces = adapted(rule, "", build, {}), []
    with open_lines(directory / "cases") as sent, open_lines(directory / "results") as results:
        recorded = RecordedSubject(sent, results, "speaker")
        for case, parsed in zip(cases, recorded.cases(), strict=True):
            assert plain(parsed) == plain(case), case.id
            assert plain([*parsed.group_options()]) == plain([*case.group_options()]), case.id
            traces.append(run_once(recorded, parsed).trace)
            assert seen(traces[-1]) == seen(run_once(direct, case).trace), case.id
    return traces


def carried(plan):
    return [x for x in plan.checks if x.needs not in SCALING and x.name not in OF_INSTANCES]


def last_of_each_check(rule):
    plan = Plan(rule, quick=True)
    chosen = [each for each in carried(plan) if each.id.startswith("behaviour/")]
    return [case for check in chosen for case in list(plan.cases([check]))[-1:] if case.cost < 900]


@pytest.mark.parametrize(
    "name", ["sgd", "sgd.executorch", "storm", "storm.caffe2", "regression", "adafactor", "muon"]
)
def test_a_case_of_each_behaviour(tmp_path, name):
    rule = BUILT_IN[name]
    assert compare(tmp_path, rule, fast_twin(rule.name), last_of_each_check(rule))


@pytest.mark.slow
# One rule for each kind of input that the protocol carries.
@pytest.mark.parametrize(
    "name", ["sgd.executorch", "storm", "storm.caffe2", "regression", "adafactor"]
)
def test_all_quick_cases(tmp_path, name):
    plan = Plan(BUILT_IN[name], quick=True)
    assert compare(tmp_path, plan.rule, fast_twin(name), list(plan.cases(carried(plan))))


@pytest.mark.slow
@settings(max_examples=15)
@given(st.data(), st.sampled_from(sorted(BUILT_IN)), st.sampled_from(list(FORMATS.values())))
def test_drawn_cases_in_every_format(tmp_path_factory, data, name, fmt):
    rule = BUILT_IN[name]
    case = under(
        Plan(rule, fmt).precision,
        Drawing(lambda n: data.draw(st.integers(0, n - 1)), fmt).case(rule),
    )
    assert compare(tmp_path_factory.mktemp("drawn"), rule, fast_twin(rule.name), [case])


def test_idle_steps_are_one_line(tmp_path):
    case = next(Plan(BUILT_IN["adam"], FLOAT32, only="behaviour/counters").cases())
    assert isinstance(case.operations[0], Idle)
    compare(tmp_path, BUILT_IN["adam"], fast.Adam, [case])
    assert f"\nstep {case.operations[0].count}\n" in (tmp_path / "cases").read_text()


class Careless:
    """Overruns, and overwrites this gradient and the one before."""

    def __init__(self, params, lr, momentum, dampening, weight_decay, nesterov, maximize):
        self.params, self.kept = params, []

    def step(self, grads):
        np.lib.stride_tricks.as_strided(self.params[0], (self.params[0].size + 1,))[-1] = 7
        for grad in self.kept:
            grad += 1
        grads[0] += 1
        self.kept = grads[1:]

    def state(self):
        return [{} for _ in self.params]


def test_harm_to_memory_comes_through(tmp_path):
    reused = next(Plan(SGD, only="behaviour/reused-storage").cases())
    fresh = replace(reused, id=f"{reused.id}.fresh", reuses_gradients=False)
    over, apart = (each.frames[2] for each in compare(tmp_path, SGD, Careless, [reused, fresh]))
    assert (apart.trespass, list(apart.overwritten), apart.aliased) == ([0], [0], [1])
    assert (list(over.overwritten), over.aliased) == ([0, 1], [])


@pytest.mark.parametrize(
    ("error", "kind"),
    [(ValueError, "refused"), (NotImplementedError, "unsupported"), (OverflowError, "crashed")],
)
def test_outcomes_are_distinct(tmp_path, error, kind):
    class Stopping(Careless):
        def step(self, grads):
            raise error("not this")

    cases = list(Plan(SGD, only="rule/later-steps").cases())[:2]
    for trace in compare(tmp_path, SGD, Stopping, cases):
        assert (trace.stop.kind, trace.stop.message, len(trace.frames)) == (kind, "not this", 1)
