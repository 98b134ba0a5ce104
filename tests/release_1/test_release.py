"""What users wrote against commit adc4858, and what they stored with it, keeps working."""

import importlib
import inspect
import json
import pickle
import subprocess
import sys
from functools import reduce
from pathlib import Path

import jsonschema
import pytest

import steplaw
from steplaw import checkpoint, fast, optim
from steplaw.cli import main
from tests.release_1.names import check_ids, finding_ids
from tests.vectors.consumer import failing

STORED = Path(__file__).with_name("stored")
SURFACE = json.loads((STORED / "surface.json").read_text())
WRONG = f"{Path(__file__).parents[2]}/docs/examples/my_sgd.py:ZeroBufferSGD"
PARTS = ["checks", "command_line", "programs", "plugin", "properties", "libraries"]


@pytest.mark.parametrize("part", [*PARTS, pytest.param("audits", marks=pytest.mark.live)])
def test_the_program_runs(part, tmp_path):
    if part == "audits":
        pytest.importorskip("torch")
    subprocess.run([sys.executable, STORED.with_name("program.py"), part], cwd=tmp_path, check=True)


def test_every_name_takes_its_old_arguments():
    for path, released in SURFACE["calls"].items():
        module, names = path.split(":")
        home = importlib.import_module(module)
        assert names.split(".")[0] in home.__all__
        value = reduce(getattr, names.split("."), home)
        if released is not None:
            assert_extends(path, inspect.signature(value).parameters, released)


def assert_extends(path, parameters, released):
    for position, (name, kind, *default) in enumerate(released):
        if kind.startswith("VAR_"):
            assert kind in [each.kind.name for each in parameters.values()], path
            continue
        now = parameters[name]
        assert kind == "KEYWORD_ONLY" or list(parameters).index(name) == position, (path, name)
        assert kind == "KEYWORD_ONLY" or now.kind.name == kind, (path, name)
        if default:
            assert now.default is not now.empty, (path, name)
            assert default[0] in ("...", repr(now.default)), (path, name)
    added = [each for name, each in parameters.items() if name not in [r[0] for r in released]]
    assert all(e.default is not e.empty or e.kind.name.startswith("VAR_") for e in added), path


@pytest.mark.parametrize("command", SURFACE["flags"])
def test_every_flag_is_known(command, capsys):
    for flag in SURFACE["flags"][command]:
        main([command, flag, "1", "--no-such-flag"])
        assert "--no-such-flag" in capsys.readouterr().err, flag


@pytest.mark.parametrize("rule", SURFACE["checks"])
def test_checks_and_findings_keep_their_ids(rule):
    assert set(SURFACE["checks"][rule]) - check_ids(rule) == set()
    assert {*SURFACE["findings"]["*"], *SURFACE["findings"][rule]} - finding_ids(rule) == set()


@pytest.mark.parametrize("page", SURFACE["headings"])
def test_headings_keep_their_names(page, capfd):
    assert [h for h in SURFACE["headings"][page] if main(["explain", f"{page}#{h}"])] == []


@pytest.mark.parametrize("module", [optim, fast])
def test_snapshots_and_checkpoints_resume(module):
    stored = pickle.loads((STORED / "snapshots.pickle").read_bytes())
    for run in stored["optimizers"]:
        optimizer = getattr(module, run["name"])(run["params"], **run["options"])
        optimizer.load(run["saved"])
        optimizer.step(*[run["grads"]] * (2 if run["name"] == "Storm" else 1))
        assert [p.tobytes() for p in run["params"]] == [p.tobytes() for p in run["after"]]
    run = stored["regression"]
    loaded, restored = (module.Regression([[0.0, 0.0], [0.0]], **run["options"]) for _ in "ab")
    loaded.load(run["saved"], run["weights"])
    checkpoint.restore(STORED / "checkpoint.safetensors", restored)
    for trainer in (loaded, restored):
        trainer.step()
        assert trainer.weights().tobytes() == run["after"].tobytes()


def fields_of(name):
    fields = json.loads((STORED / name).read_text())
    return {
        k: v for k, v in fields.items() if k not in ("format", "version", "conforms", "matches")
    }


def assert_has_the_same_fields(old, new):
    if isinstance(old, dict):
        for key in old:
            assert_has_the_same_fields(old[key], new[key])
    elif isinstance(old, list) and old and new:
        assert_has_the_same_fields(old[0], new[0])
    elif old is not None:
        assert type(old) is type(new)


def test_a_stored_report_is_a_report_and_new_ones_have_its_fields():
    fields = fields_of("report.json")
    findings = tuple(steplaw.Finding(**each) for each in fields["findings"])
    text = str(steplaw.Report(**fields | {"findings": findings}))
    assert "first-step-dampened" in text and text.endswith("DOES NOT CONFORM")
    new = json.loads(steplaw.check("sgd", WRONG, quick=True).to_json())
    assert_has_the_same_fields(json.loads((STORED / "report.json").read_text()), new)


def test_a_stored_identification_is_one_and_new_ones_have_its_fields():
    fields = fields_of("identification.json")
    found = steplaw.Identification(
        **fields | {"difference": steplaw.Finding(**fields["difference"])}
    )
    assert not found and "first-step-dampened" in str(found)
    new = json.loads(steplaw.identify(fast.SGD).to_json())
    assert json.loads((STORED / "identification.json").read_text()).keys() <= new.keys()


@pytest.mark.parametrize(
    ("rule", "build"),
    [
        ("sgd", "SGD"),
        ("adam", "Adam"),
        ("regression", "Regression"),
        ("storm.caffe2", "Caffe2Storm"),
    ],
)
def test_vectors_fit_the_schema_and_pass(rule, build, capfd):
    file = json.loads((STORED / f"vectors-{rule}.json").read_text())
    main(["vectors", "--schema"])
    jsonschema.validate(file, json.loads(capfd.readouterr().out))
    assert file["vectors"] and failing(file, getattr(fast, build)) == []


@pytest.mark.parametrize(
    "name", ["sgd", "sgd-wrong", "adamw", "storm", "storm.caffe2", "regression"]
)
def test_cases_and_results_verify(name):
    files = [str(STORED / f"{kind}-{name}.txt") for kind in ("cases", "results")]
    assert main(["verify", *files]) == (name == "sgd-wrong")
