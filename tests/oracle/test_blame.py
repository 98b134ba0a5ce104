"""A cause is named only on evidence, and a subject is blamed only for what it did."""

import pytest

import steplaw
from tests.subjects import adaptive, misses


@pytest.mark.slow
@pytest.mark.parametrize(
    ("by", "dtype"), [(1.25, "bfloat16"), (1.5, "bfloat16"), (1.001, "float32")]
)
def test_a_scaled_move_is_described_and_not_taken_for_a_known_fault(by, dtype):
    subject = type("Scaled", (misses.AdamW,), {"by": by})
    report = steplaw.check("adamw", subject, dtype=dtype, case="accuracy/sharp")
    assert [each.text for each in report.failures] == [
        f"every move, apart from weight decay, is {by} times too large"
    ]


@pytest.mark.slow
def test_a_fault_that_nobody_has_listed_is_found_as_an_edit_of_the_rule():
    class SquaresNothing(adaptive.Adagrad):
        def summed(self, total, d):
            return total + abs(d)

    [finding] = steplaw.check("adagrad", SquaresNothing, case="rule/later-steps").failures
    assert finding.id == "formula-differs" and "`s = sign(g) * g + old_sum`" in finding.text


@pytest.mark.slow
def test_refusals_of_one_option_make_one_finding_with_a_hint():
    class NoAmsgrad(adaptive.Adam):
        def __init__(self, params, lr, amsgrad=False):
            if amsgrad:
                raise ValueError(f"no amsgrad at {lr}")
            super().__init__(params, lr)

    report = steplaw.check("adam", NoAmsgrad, quick=True)
    [finding] = report.failures
    assert "--with amsgrad=False" in finding.text
    assert "refuses-unusual" not in [each.id for each in report.notes]
    assert steplaw.check("adam", NoAmsgrad, case="rule", keywords={"amsgrad": False})


class Untrained(misses.SGD):
    def step(self, grads):
        raise RuntimeError("call train() first")


class Unbuildable(misses.SGD):
    def __init__(self, params, lr):
        raise ValueError("matrices only")


@pytest.mark.slow
@pytest.mark.parametrize("how", [{"quick": True}, {"case": "edges/zeros", "shrink": False}])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_subject_that_cannot_take_one_step_gets_no_verdict(how):
    with pytest.raises(steplaw.CheckError, match=r"cannot take one step.*call train\(\) first"):
        steplaw.check("sgd", Untrained, **how)


@pytest.mark.slow
def test_identify_says_that_it_could_not_be_built():
    with pytest.raises(steplaw.CheckError, match=r"could not be built.*matrices only"):
        steplaw.identify(Unbuildable)


def test_a_crash_in_every_selected_case_is_a_finding_if_other_cases_run():
    class FewParameters(misses.SGD):
        def step(self, grads):
            assert len(self.params) < 5
            super().step(grads)

    assert not steplaw.check("sgd", FewParameters, case="behaviour/ranks", shrink=False)


def test_what_is_unsupported_is_given_whole_and_with_its_case():
    why = "no operator " + "for this " * 30 + "size"

    class SmallOnly(misses.SGD):
        def step(self, grads):
            if any(param.size > 4000 for param in self.params):
                raise NotImplementedError(why)
            super().step(grads)

    report = steplaw.check("sgd.tape", SmallOnly, case="behaviour/sizes")
    assert f"1 unsupported, first in behaviour/sizes/plain.larger: {why}" in report.not_tested


def test_an_exception_that_cannot_be_printed_is_still_a_finding():
    class UnprintableError(Exception):
        def __str__(self):
            raise RuntimeError

    class Raises(misses.SGD):
        def step(self, grads):
            if self.lr < 1:
                raise UnprintableError
            super().step(grads)

    [finding] = steplaw.check("sgd", Raises, case="rule").failures
    assert finding.outcome.startswith("UnprintableError")


def test_the_bits_level_is_held_to_the_bound_too():
    assert not steplaw.check("sgd", misses.WritesNan, case="bits")
