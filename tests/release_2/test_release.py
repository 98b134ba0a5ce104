"""What users wrote against commit e2a4a1d, and what they stored with it, keeps working."""

import importlib
import inspect
import json
import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path

import jsonschema
import numpy as np
import pytest

import steplaw
from steplaw import fast, optim
from steplaw.cli import main
from steplaw.rules import BUILT_IN
from tests.release_1.names import check_ids, finding_ids
from tests.release_1.test_release import WRONG, assert_extends, assert_has_the_same_fields
from tests.vectors.consumer import failing

STORED = Path(__file__).with_name("stored")
SURFACE = json.loads((STORED / "surface.json").read_text())
PARTS = ["functions", "dialects", "own_rules", "contracts", "libraries"]


@pytest.mark.slow
@pytest.mark.parametrize("part", [*PARTS, pytest.param("audits", marks=pytest.mark.live)])
def test_the_program_runs(part, tmp_path):
    if part == "audits":
        pytest.importorskip("torch")
    subprocess.run([sys.executable, STORED.with_name("program.py"), part], cwd=tmp_path, check=True)


def test_every_name_takes_its_old_arguments():
    for path, released in SURFACE["calls"].items():
        module, name = path.split(":")
        value = getattr(importlib.import_module(module), name)
        assert_extends(path, inspect.signature(value).parameters, released)


@pytest.mark.parametrize("command", SURFACE["flags"])
def test_every_flag_is_known(command, capsys):
    for flag in SURFACE["flags"][command]:
        main([command, flag, "1", "--no-such-flag"])
        assert "--no-such-flag" in capsys.readouterr().err, flag


def test_named_rules_keep_their_choices():
    # It failed the library that it is named after. CHANGELOG.md has the upgrade step.
    for name in SURFACE["rules"].keys() - {"lamb.timm"}:
        assert SURFACE["rules"][name].items() <= BUILT_IN[name].chosen.items()


@pytest.mark.parametrize("rule", SURFACE["checks"])
def test_checks_and_findings_keep_their_ids(rule):
    assert set(SURFACE["checks"][rule]) - check_ids(rule) == set()
    assert {*SURFACE["findings"]["*"], *SURFACE["findings"][rule]} - finding_ids(rule) == set()


@pytest.mark.parametrize("page", SURFACE["headings"])
def test_headings_keep_their_names(page, capfd):
    assert [h for h in SURFACE["headings"][page] if main(["explain", f"{page}#{h}"])] == []


def take_a_step(optimizer, run):
    optimizer.step(*[run["grads"]] * {"Regression": 0, "Storm": 2}.get(run["name"], 1))


def bits(arrays):
    return [each.tobytes() for each in arrays]


@pytest.mark.parametrize("module", [optim, fast])
def test_snapshots_resume(module):
    for run in pickle.loads((STORED / "snapshots.pickle").read_bytes()):
        if module is fast and "precision" in run["options"]:
            continue
        build = getattr(module, run["name"])
        if run["dialect"] or run["choices"]:
            build = build.dialect(run["dialect"], **run["choices"])
        optimizer = build(run["groups"], **run["options"])
        optimizer.load(run["saved"])
        take_a_step(optimizer, run)
        assert bits(p for group in run["groups"] for p in group["params"]) == bits(run["after"])


@pytest.mark.parametrize("file", ["optimizers.pickle", "fast-of-adc4858.pickle"])
def test_pickled_optimizers_resume(file):
    for run in pickle.loads((STORED / file).read_bytes()):
        optimizer, params = pickle.loads(run["pickle"])
        assert type(optimizer) is getattr(importlib.import_module(run["module"]), run["name"])
        take_a_step(optimizer, run)
        assert bits(params) == bits(run["after"])
        np.testing.assert_equal(optimizer.save(), run["saved"])


@pytest.mark.parametrize(("rule", "build"), [("sgd", optim.SGD), ("lion", optim.Lion)])
def test_vectors_fit_the_schema_and_pass(rule, build, capfd):
    file = json.loads((STORED / f"vectors-{rule}.json").read_text())
    main(["vectors", "--schema"])
    jsonschema.validate(file, json.loads(capfd.readouterr().out))
    assert file["version"] == 2 and file["vectors"]
    assert failing(file, partial(build, precision=file["precision"])) == []


@pytest.mark.parametrize("name", ["groups", "scaling", "muon", "contract"])
def test_cases_and_results_verify(name):
    files = [str(STORED / f"{kind}-{name}.txt") for kind in ("cases", "results")]
    assert main(["verify", *files]) == 0


@pytest.mark.slow
def test_new_reports_and_identifications_have_the_old_fields():
    report = steplaw.check("sgd", WRONG, dtype="bfloat16", quick=True)
    for name, new in {"report": report, "identification": steplaw.identify(WRONG)}.items():
        old = json.loads((STORED / f"{name}.json").read_text())
        assert_has_the_same_fields(old, json.loads(new.to_json()))
