"""A note never hides a failure."""

import pytest

import steplaw
from steplaw import fast
from steplaw.judging import evidence


class RunningPowers:
    """Adam, with the legal variation that its bias corrections are running products."""

    def __init__(self, params, lr, betas, eps):
        self.params, self.options = params, {"lr": lr, "betas": betas, "eps": eps}
        self.states = [(0, 0, 1, 1)] * len(params)

    def configure(self, **options):
        self.options |= options

    def step(self, grads):
        lr, (beta1, beta2), eps = self.options.values()
        for index, (p, g) in enumerate(zip(self.params, grads, strict=True)):
            m, v, power1, power2 = self.states[index]
            m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g
            power1, power2 = power1 * beta1, power2 * beta2
            self.states[index] = m, v, power1, power2
            p -= lr * m / (1 - power1) / ((v / (1 - power2)) ** 0.5 + eps)


@pytest.mark.slow
def test_a_legal_variation_does_not_absorb_a_later_fault():
    class WrongAfterTwoChanges(RunningPowers):
        changes = 0

        def configure(self, **options):
            self.changes += "betas" in options
            super().configure(**options, **{"lr": 0.3} if self.changes == 2 else {})

    right = steplaw.check("adam", RunningPowers, case="behaviour/changed-options")
    assert [each.id for each in right.findings] == ["running-powers"]
    assert right.conforms
    assert not steplaw.check("adam", WrongAfterTwoChanges, case="behaviour/changed-options")


def test_many_notes_do_not_crowd_out_a_failure(monkeypatch):
    class RefusesThenCrashes(fast.TapeSGD):
        def __init__(self, params, lr):
            if lr == 0:
                raise ValueError
            if not lr < float("inf"):
                raise OverflowError
            super().__init__(params, lr)

    monkeypatch.setattr(evidence, "MOST_KEPT", 1)
    report = steplaw.check("sgd.tape", RefusesThenCrashes, case="edges/learning-rates")
    assert [each.id for each in report.findings] == ["refuses-unusual", "crashed"]
