"""Parameter groups, in classes and over the line protocol."""

from pathlib import Path

import pytest

import steplaw
from steplaw import fast
from steplaw.cli import main
from steplaw.rules import BUILT_IN
from tests.protocol.speaker import greeting_of, results_of

GROUPS = "behaviour/*group*"


class OneSetOfOptions(fast.SGD):
    def add_group(self, params, **options):
        super().add_group(params)


class OneDecay(fast.SGD):
    def add_group(self, params, **options):
        super().add_group(params, **{k: v for k, v in options.items() if k != "weight_decay"})


class ChangesEveryGroup(fast.SGD):
    def configure(self, group=None, **options):
        super().configure(**options)


class ChangesTheFirstGroup(fast.SGD):
    def configure(self, group=None, **options):
        super().configure(group=group or 0, **options)


class InheritsFromTheLast(fast.SGD):
    def add_group(self, params, **options):
        super().add_group(params, **(self._groups[-1].options if self._groups else {}) | options)


class ForgetsOnAdding(fast.SGD):
    def add_group(self, params, **options):
        super().add_group(params, **options)
        for slot in self._listing:
            slot.state = {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("subject", "cause"),
    [
        (OneSetOfOptions, "group-options-ignored"),
        (OneDecay, "weight-decay-of-first-group"),
        (ChangesEveryGroup, "all-groups-changed"),
        (ChangesTheFirstGroup, "first-group-changed"),
        (InheritsFromTheLast, "groups-wrong"),
        (ForgetsOnAdding, "groups-wrong"),
    ],
)
def test_a_fault_with_groups_is_named(subject, cause):
    assert [each.id for each in steplaw.check("sgd", subject, case=GROUPS, jobs=0).failures] == [
        cause
    ]


@pytest.mark.slow
def test_a_dialect_with_one_count_gives_it_to_a_new_group():
    report = steplaw.check("adam.keras", fast.Adam.dialect("adam.keras"), case=GROUPS)
    assert report.conforms and all(
        report.tested[f"behaviour/{n}"] for n in ("group-options", "changing-groups")
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("subject", "status"), [(fast.SGD, 0), (OneDecay, 1), (ChangesEveryGroup, 1)]
)
def test_over_the_protocol(subject, status, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    offer = {"features": "save state groups"}
    Path("offer").write_text(greeting_of(BUILT_IN["sgd"], **offer))
    assert main(["cases", "sgd", "--case", GROUPS, "--offer", "offer", "-o", "cases"]) == 0
    Path("results").write_text(
        results_of(BUILT_IN["sgd"], subject, Path("cases").read_text(), **offer)
    )
    assert main(["verify", "cases", "results"]) == status


def test_a_program_that_does_not_offer_groups_is_sent_none(capsys):
    assert main(["cases", "sgd", "--quick"]) == 0
    assert "\ngroup\n" not in capsys.readouterr().out
