"""A contract on the command line, in the plugin, over the wire, in vectors and in `optim`."""

import json
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import steplaw
from steplaw import optim
from steplaw.cli import main
from steplaw.numbers import grid
from steplaw.numbers.arrays import dtype_of
from steplaw.numbers.codes import CODES
from steplaw.numbers.formats import BFLOAT16, FLOAT16, FLOAT32
from steplaw.rules import BUILT_IN
from tests.oracle.judging import fails
from tests.precision.contracts import check, contract_of
from tests.protocol.speaker import greeting_of, results_of
from tests.subjects import bare_of, regression, storing, wrong_storing
from tests.vectors.consumer import failing
from tests.vectors.files import VALIDATOR, every_candidate

LION = f"{Path(__file__).parents[2]}/docs/examples/lion.py:LION"


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ("sgd --precision compute=bfloat16", "narrower than the parameter, in float32"),
        ("sgd --dtype float16 --precision compute=bfloat16", "narrower than the parameter"),
        ("sgd --precision compute=float32 --precision grad=float64", "narrower than the gradient"),
        ("sgd --precision compute=float32 --mix float64", "narrower than the parameter"),
        ("sgd --precision state=nf4", "it can be float16"),
        ("sgd --precision rounding=nearest", "has no key 'rounding'"),
        ("sgd --precision update=truncated", "it can be nearest"),
        ("sgd --precision update=master", "adds nothing to float32"),
        ("sgd --precision update=stochastic", "needs compute=float64"),
        ("sgd --dtype float64 --precision update=compensated", "cannot be judged in float64"),
        ("sgd --precision update", "takes NAME=VALUE"),
        ("sgd --precision update=nearest --precision update=master", "gives update twice"),
        ("sgd --mix float32", "another format"),
        ("storm --mix bfloat16", "have one format"),
        ("sgd.tape --precision state=torchao-8bit", "has no state"),
        ("regression --precision grad=float16", "makes its own gradients"),
    ],
)
def test_a_contract_that_makes_no_sense_is_refused_with_the_reason(words, why, capsys):
    assert main(["check", *words.split(), "steplaw.fast:SGD"]) == 2
    assert why in capsys.readouterr().err


@pytest.mark.slow
def test_a_contract_that_no_case_could_test_gets_no_verdict():
    class SmallOnly(storing.AdamW):
        def direction(self, p, g, s, o):
            if p.size >= 3000:
                raise NotImplementedError("small tensors only")
            return super().direction(p, g, s, o)

    with pytest.raises(steplaw.CheckError, match="precision/quantized-state was judged"):
        check(bare_of(SmallOnly, "save", "configure"), "state=bitsandbytes-8bit")


def test_the_report_says_what_was_claimed(tmp_path, capsys):
    flags = "--dtype bfloat16 --mix float32 --precision update=master --case rule/first-step"
    subject, path = f"{storing.__name__}:Master", tmp_path / "report.json"
    assert main(["check", "adamw", subject, *flags.split(), "--json", str(path)]) == 0
    assert "in bfloat16 and float32, update=master, seed 0" in capsys.readouterr().out
    report = json.loads(path.read_text())
    assert (report["precision"], report["mix"]) == ({"update": "master"}, "float32")


def test_a_list_in_two_formats_shows_a_kernel_that_goes_by_the_first():
    class ByTheFirst(storing.AdamW):
        def rounded(self, x, p):
            return x.astype(self.slots[0][0].dtype)

    assert not fails("adamw", ByTheFirst, "float32", "rule/first-step")
    assert fails("adamw", ByTheFirst, "float32", "rule/first-step", mix=BFLOAT16)


def test_the_plugin_has_a_test_for_each_check_of_the_contract():
    how = {"dtype": "bfloat16", "precision": {"update": "stochastic"}, "mix": "float32"}
    [mark] = steplaw.conformance_tests("adamw", storing.AddsNoise, quick=True, **how).pytestmark
    assert "precision/random-bits" in [each.id for each in mark.args[1]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("subject", "case", "status"),
    [
        (storing.Master, "*/plain.[r0]*", 0),
        (wrong_storing.MasterLostOnLoad, "precision/interrupted-moves/*resumed*", 1),
        (storing.Master, "behaviour/s[ck]*-[gs]*/plain*", 0),
        (wrong_storing.IgnoresTheScaler, "behaviour/s[ck]*-[gs]*/plain*", 1),
    ],
)
def test_files_carry_the_contract_two_formats_and_the_scale(subject, case, status, tmp_path):
    rule, (offer, cases, results) = BUILT_IN["adamw"], (tmp_path / name for name in "ocr")
    said = {"options": "lr beta1 beta2 eps weight_decay", "features": "save mixed scaling"}
    offer.write_text(greeting_of(rule, **said))
    flags = "--dtype bfloat16 --mix float16 --precision update=master --precision grad=float32"
    words = [*flags.split(), "--case", case, "--offer", str(offer), "-o", str(cases)]
    assert main(["cases", "adamw", *words]) == 0

    def build(params, amsgrad, maximize, **options):
        return subject(params, **options)

    results.write_text(results_of(rule, build, cases.read_text(), **said))
    assert main(["verify", str(cases), str(results)]) == status


def test_a_program_without_the_feature_is_not_sent_two_formats(tmp_path, capsys):
    (tmp_path / "offer").write_text(greeting_of(BUILT_IN["sgd"]))
    assert main(["cases", "sgd", "--mix", "float16", "--offer", str(tmp_path / "offer")]) == 2
    assert 'the feature "mixed"' in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_vectors_hold_a_consumer_to_the_contract():
    contract = contract_of("compute=float32 grad=float32 update=master")
    file = every_candidate("sgd.tape", "bfloat16", contract=contract, mix=FLOAT32)
    VALIDATOR.validate(file)
    assert (file["version"], file["precision"]) == (2, contract)
    assert failing(file, partial(optim.TapeSGD, precision=contract)) == []
    assert failing(file, partial(optim.TapeSGD, precision=contract | {"update": "nearest"}))


@pytest.mark.slow
def test_a_rule_of_ones_own_takes_a_contract():
    subject = LION.replace("lion.py:LION", "my_lion.py:MyLion")
    how = {"dtype": "bfloat16", "case": "precision/*/plain*"}
    assert steplaw.check(LION, subject, precision={"update": "nearest"}, **how)
    report = steplaw.check(LION, subject, precision={"update": "compensated"}, **how)
    assert [each.id for each in report.failures] == ["small-moves-lost"]


@pytest.mark.slow
def test_regression_takes_a_claim_on_its_arithmetic():
    subject = regression.Trainer
    how = {"dtype": "bfloat16", "case": "accuracy", "quick": True, "shrink": False}
    assert steplaw.check("regression", subject, precision={"update": "nearest"}, **how)
    assert not steplaw.check("regression", subject, precision={"compute": "float32"}, **how)


@pytest.mark.parametrize("update", ["master", "compensated", "stochastic"])
def test_the_reference_resumes_in_every_bit(update):
    def started():
        p = np.linspace(1, 2, 32).astype(ml_dtypes.bfloat16)
        return p, optim.AdamW([p], precision={"update": update, "state": "float32"})

    (p, unbroken), (q, resumed) = started(), started()
    for step in range(12):
        if step == 5:
            q[...] = p
            resumed.load(unbroken.save())
        for optimizer in (unbroken, resumed)[: 1 + (step >= 5)]:
            optimizer.step([np.ones_like(p)])
    assert p.tobytes() == q.tobytes() != started()[0].tobytes()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("fmt", [FLOAT16, BFLOAT16], ids=lambda fmt: fmt.name)
def test_the_grid_is_that_of_the_format(fmt):
    every = np.arange(2**16, dtype=np.uint16).view(dtype_of(fmt)).astype(float)
    ladder = np.unique(every[np.isfinite(every)])
    assert (np.diff(grid.rank_of(ladder, fmt)) == 1).all()
    for share in (0.25, 0.5, 0.75):
        between = ladder[:-1] + share * np.diff(ladder)
        assert (grid.rounded(between, fmt, np.floor) == ladder[:-1]).all()
        assert (grid.rounded(between, fmt, np.ceil) == ladder[1:]).all()
        assert (grid.rounded(between, fmt) == between.astype(dtype_of(fmt)).astype(float)).all()


def test_the_tables_of_the_codes():
    eight, four, fp8 = (CODES[f"torchao-{name}"] for name in ("8bit", "4bit", "fp8"))
    assert list(map(len, (eight.signed, eight.unsigned, four.signed, four.unsigned))) == [
        256,
        256,
        16,
        16,
    ]
    assert (eight.signed[128], eight.unsigned[1]) == pytest.approx((5.5e-7, 3.25e-7))
    e4m3 = np.arange(256, dtype=np.uint8).view(ml_dtypes.float8_e4m3fn).astype(float)
    assert list(fp8.signed) == list(np.unique(e4m3[np.isfinite(e4m3)]) / 448)
