"""What a subject does not offer is not tested, and the report says so."""

import pytest

import steplaw
from steplaw import fast


class Plain:
    def __init__(self, params, lr):
        self.params, self.lr = params, lr

    def step(self, grads):
        for p, g in zip(self.params, grads, strict=True):
            if g is not None:
                self.update(p, g)

    def update(self, p, g):
        p -= self.lr * g


@pytest.mark.slow
def test_missing_options_and_methods_are_listed():
    report = steplaw.check("sgd", Plain, quick=True)
    assert report.conforms
    assert report.tested["behaviour/resume"] == report.tested["behaviour/changed-options"] == 0
    listed = "\n".join(report.not_tested)
    for word in ("momentum, dampening, weight_decay, nesterov, maximize", "configure", "save"):
        assert word in listed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("error", "failures"),
    [(NotImplementedError, []), (ValueError, []), (SystemExit, ["crashed"])],
)
def test_what_is_raised_decides_and_the_other_cases_still_run(error, failures):
    class Picky(Plain):
        def update(self, p, g):
            if not p.flags.c_contiguous:
                raise error("contiguous only")
            super().update(p, g)

    report = steplaw.check("sgd", Picky, quick=True)
    assert [each.id for each in report.failures] == failures
    assert any("contiguous only" in line for line in report.not_tested) == (not failures)
    assert report.profiles == ("plain",)


@pytest.mark.slow
def test_an_unsupported_option_does_not_take_the_cases_of_the_others_with_it():
    class NoMaximize(fast.SGD):
        def __init__(self, params, **options):
            if options["maximize"]:
                raise NotImplementedError
            super().__init__(params, **options)

        def load(self, saved):
            pass

    report = steplaw.check("sgd", NoMaximize, case="behaviour/resume/*+maximize.at-*")
    assert [each.id for each in report.failures] == ["momentum-buffer-lost-on-load"]
    assert "options not offered: maximize" in report.not_tested


def test_options_are_found_under_their_usual_other_names():
    class Spelled(fast.Adam):
        def __init__(self, params, learning_rate, b1, beta_2, epsilon):
            super().__init__(params, learning_rate, (b1, beta_2), epsilon)

    report = steplaw.check("adam", Spelled, case="rule")
    assert report.conforms
    assert report.not_tested[0] == "options not offered: weight_decay, amsgrad, maximize"


def test_a_fixed_option_is_held_in_the_model_too():
    report = steplaw.check("sgd", fast.SGD, case="rule", keywords={"weight_decay": 0.3})
    assert report.conforms
    assert "other values of: weight_decay" in report.not_tested


def test_another_rules_keywords_are_pointed_out():
    class Onnx(Plain):
        def __init__(self, params, lr, alpha=0, beta=1, norm_coefficient=0):
            super().__init__(params, lr)

    report = steplaw.check("sgd", Onnx, case="rule")
    assert any("options of sgd.onnx, not of sgd" in line for line in report.not_tested)


@pytest.mark.slow
def test_state_under_unknown_names_is_not_a_silent_pass():
    class Renamed(fast.SGD):
        def state(self):
            return [{"buf": each.get("momentum_buffer")} for each in super().state()]

    report = steplaw.check("sgd", Renamed, quick=True)
    assert report.conforms
    assert any("does not show: momentum_buffer" in line for line in report.not_tested)


def test_a_crash_in_the_unbroken_run_alone_is_a_finding():
    class NeedsLoading(fast.SGD):
        is_loaded = False

        def load(self, saved):
            self.is_loaded = True

        def step(self, grads):
            assert self.is_loaded
            super().step(grads)

    report = steplaw.check("sgd", NeedsLoading, case="behaviour/resume/plain.at-0", shrink=False)
    assert "without save and load" in report.failures[0].outcome
