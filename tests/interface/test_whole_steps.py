"""After Ctrl-C or a refusal, an optimizer has taken the step or has not."""

import copy
import gc
import itertools
import pickle
import random
import signal
import sys
from contextlib import contextmanager

import numpy as np
import pytest

from steplaw import fast, optim
from steplaw.interface import signatures
from steplaw.upstreams import executorch
from tests.fast.paths import on_both_paths
from tests.interface.optimizers import built, stepped, whole_state


@contextmanager
def handled(number, handler):
    earlier = signal.signal(number, handler)
    try:
        yield
        assert signal.getsignal(number) is handler
    finally:
        signal.signal(number, earlier)


def interrupted_at(line, work, number=signal.SIGINT):
    """Sends the signal when `work` has run so many lines. False if it has fewer."""
    lines = itertools.count()

    def trace(frame, event, _):
        if event == "line" and next(lines) == line:
            signal.raise_signal(number)
        return trace

    earlier = sys.gettrace()
    gc.disable()  # Python drops an interrupt that lands in a library's finalizer
    sys.settrace(trace)
    try:
        work()
    except (KeyboardInterrupt, SystemExit):
        return True
    finally:
        sys.settrace(earlier)
        gc.enable()
    assert next(lines) <= line, "the interrupt was swallowed"
    return False


def assert_is_whole_at_any_moment(optimizer, params, change, number=signal.SIGINT):
    def after(line):
        twin, twin_params = copy.deepcopy((optimizer, params))
        was_cut = interrupted_at(line, lambda: change(twin, twin_params), number)
        return was_cut, whole_state(twin, twin_params)

    before, (_, whole) = whole_state(optimizer, params), after(sys.maxsize)
    assert before != whole
    line = 0
    while (result := after(line))[0]:
        assert result[1] in (before, whole), f"at line {line}"
        line += 1 + line // 6


@pytest.mark.parametrize("name", [*signatures.__all__, "Regression"])
@pytest.mark.parametrize("module", [optim, fast])
def test_a_step(module, name):
    optimizer, params = built(getattr(module, name))
    stepped(optimizer, params)
    with handled(signal.SIGINT, signal.default_int_handler):
        assert_is_whole_at_any_moment(optimizer, params, stepped)


CHANGES = {
    "a first step with a shared count": lambda o, params: stepped(o, params, missing=1),
    "configure": lambda o, params: o.configure(lr=0.5),
    "add_group": lambda o, params: o.add_group([np.ones(1), np.ones(1)]),
    "load": lambda o, params: o.load(o.save() | {"steps": [7] * len(params)}),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("module", [optim, fast])
def test_any_other_change_under_any_other_signal(module, change):
    optimizer, params = built(module.NAdam.dialect(count="shared"))
    with handled(signal.SIGTERM, lambda *_: sys.exit()):
        assert_is_whole_at_any_moment(optimizer, params, CHANGES[change], signal.SIGTERM)


@pytest.mark.parametrize("module", [optim, fast])
def test_sparse_rows_and_lists(module):
    params = [[1.0, 2.0], [3.0, 4.0]]
    rows = [([1, 0, 1], [1.0, 2.0, 3.0])] * 2
    with handled(signal.SIGINT, signal.default_int_handler):
        optimizer = module.Caffe2Storm(params, lr=-0.5)
        assert_is_whole_at_any_moment(optimizer, params, lambda o, _: o.step_sparse(rows))


@pytest.mark.parametrize("module", [optim, fast])
def test_overwritten_gradients(module):
    tensors = [np.ones(2) for _ in range(4)]
    optimizer = module.ExecuTorchSGD(tensors[:2], lr=0.5, weight_decay=0.25)
    with handled(signal.SIGINT, signal.default_int_handler):
        assert_is_whole_at_any_moment(optimizer, tensors, lambda o, tensors: o.step(tensors[2:]))


def test_an_upstreams_walk_over_its_parameters():
    for line in range(0, 2000, 100):
        params, grads = (list(np.ones((2, 1), np.float32)) for _ in "pg")
        sgd = executorch.SGD(zip("ab", params, strict=True), executorch.Options(0.5))
        with handled(signal.SIGINT, signal.default_int_handler):
            interrupted_at(line, lambda sgd=sgd, grads=grads: sgd.step("ab", grads))
        assert params[0] == params[1]


@on_both_paths()
def test_a_hundred_interrupts_at_random_moments_each_end_the_loop():
    sizes, stream = (40_000, 10, 50_000), random.Random(0)
    grads = [np.ones(size, np.float32) for size in sizes]
    with handled(signal.SIGALRM, signal.default_int_handler):
        for _ in range(100):
            params = [np.zeros(size, np.float32) for size in sizes]
            optimizer = fast.AdamW([{"params": params[:2]}, {"params": params[2:]}])
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, stream.uniform(1e-5, 2e-3))
                for _ in range(1_000_000):
                    optimizer.step(grads)
            saved = optimizer.save()
            twin = fast.AdamW([cell := np.zeros(1, np.float32)])
            for _ in range(saved["steps"][0]):
                twin.step([grads[0][:1]])
            assert len(set(saved["steps"])) == 1 and all((p == cell).all() for p in params)
            for name, due in twin.save()["state"][0].items():
                assert all((state[name] == due).all() for state in saved["state"])


def reshaped(p):
    p.shape = p.shape[::-1]


def reinterpreted(p):
    p.dtype = np.float16


def grown(p):
    p.resize((4, 3), refcheck=False)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@on_both_paths(
    ("module", "change"), itertools.product([optim, fast], [reshaped, reinterpreted, grown])
)
def test_a_parameter_that_has_changed_its_form_is_refused_and_nothing_moves(module, change):
    optimizer, params = built(module.AdamW)
    stepped(optimizer, params)
    change(params[1])
    before = whole_state(optimizer, params)
    for refused in (lambda: stepped(optimizer, params), lambda: pickle.dumps(optimizer)):
        with pytest.raises(ValueError, match=r"parameter 1 had (shape|format) .* and now has"):
            refused()
    assert whole_state(optimizer, params) == before


@pytest.mark.parametrize("module", [optim, fast])
def test_so_is_a_list_that_has_grown(module):
    optimizer = module.SGD(params := [[1.0], [1.0]], lr=1, momentum=0.5)
    params[1].append(1.0)
    with pytest.raises(ValueError, match=r"parameter 1 had shape \(1,\)"):
        optimizer.step([[1.0], [1.0, 1.0]])
    assert params == [[1], [1, 1]] and optimizer.save()["steps"] == [0, 0]


@pytest.mark.parametrize("value", [10**400, np.ones(2)], ids=["huge", "array"])
def test_an_option_that_is_no_float_is_refused(value):
    with pytest.raises(ValueError, match="lr must be one number"):
        fast.SGD([np.ones(1)], lr=value)


@pytest.mark.parametrize("cls", [fast.AdamW, fast.Adam.dialect("adamw.keras")])
def test_the_fast_path_says_what_keeps_a_contract(cls):
    with pytest.raises(ValueError, match=r"use steplaw\.optim\.AdamW"):
        cls([np.ones(1, np.float16)], precision={"update": "master"})
