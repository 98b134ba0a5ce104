import copy
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from steplaw import optim
from steplaw.cases.plan import Plan
from steplaw.cli import main
from steplaw.numbers.formats import FLOAT32
from steplaw.rules import BUILT_IN
from tests.vectors.consumer import failing
from tests.vectors.files import VALIDATOR, VERSION_1, written

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["sgd.tape", "sgd", "adam"])
def test_a_file_is_valid_small_and_consistent(rule):
    file = written(rule)
    VALIDATOR.validate(file)
    assert len(json.dumps(file, separators=(",", ":"))) < 400_000
    ids = [each["id"] for each in file["vectors"]]
    assert len(set(ids)) == len(ids)
    assert set(ids) <= {case.id for case in Plan(BUILT_IN[rule], quick=True).cases()}
    assert {flag for each in file["vectors"] for flag in each["flags"]} == file["faults"].keys()


@pytest.mark.slow
def test_another_process_writes_the_same_file(tmp_path):
    path = tmp_path / "vectors.json"
    command = [sys.executable, "-m", "steplaw", "vectors", "sgd.tape", "-o", path]
    done = subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": "7"}, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert json.dumps(json.loads(path.read_text())) == json.dumps(written("sgd.tape"))


def test_a_version_1_file_still_holds():
    VALIDATOR.validate(VERSION_1)
    assert failing(VERSION_1, optim.SGD) == []
    today = {case.id for case in Plan(BUILT_IN["sgd"], FLOAT32, quick=True).cases()}
    assert {each["id"] for each in VERSION_1["vectors"]} <= today


def test_a_subject_needs_no_more_than_a_vector_says():
    class Plain:
        def __init__(self, params, lr, **ignored):
            self.params, self.lr = params, lr

        def step(self, grads):
            for p, g in zip(self.params, grads, strict=True):
                p -= self.lr * g

    plain = [each for each in VERSION_1["vectors"] if each["needs"] == ["lr"]]
    assert plain and failing(VERSION_1, Plain, plain) == []


@pytest.mark.slow
def test_only_unusual_input_may_be_refused():
    may_refuse = {each["id"]: each["may_refuse"] for each in written("sgd.tape")["vectors"]}
    assert {may for id, may in may_refuse.items() if id.startswith("rule/")} == {False}
    assert {may for id, may in may_refuse.items() if "non-finite" in id} == {True}


def test_the_schema_is_printed(capsysbinary):
    assert main(["vectors", "--schema"]) == 0
    schema = json.loads(capsysbinary.readouterr().out)
    Draft202012Validator.check_schema(schema)
    assert schema == VALIDATOR.schema


@pytest.mark.parametrize(
    "spoil",
    [
        lambda vector: vector.pop("flags"),
        lambda vector: vector["options"].update(lr=0.5),
        lambda vector: vector["params"][0].append("1.0"),
        lambda vector: vector["operations"][0].update(op="jump"),
        lambda vector: vector["operations"][0]["expect"][0].append(""),
        lambda vector: vector["operations"][0]["expect"][0].append("3f800000.."),
    ],
)
def test_the_schema_refuses_a_spoiled_vector(spoil):
    vector = copy.deepcopy(VERSION_1["vectors"][0])
    spoil(vector)
    assert not VALIDATOR.is_valid(VERSION_1 | {"vectors": [vector]})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either a rule or --schema"),
        (["sgd", "--schema"], "either a rule or --schema"),
        (["sdg"], "did you mean sgd?"),
        (["sgd", "--dtype", "int8"], "there is no dtype 'int8'"),
        (["sgd", "-o", "nowhere/sgd.json"], "there is no directory nowhere"),
    ],
)
def test_bad_usage_is_named_and_spares_the_old_file(arguments, message, tmp_path, capsys):
    path = tmp_path / "old.json"
    path.write_text("old")
    assert main(["vectors", "-o", str(path), *arguments]) == 2
    assert message in capsys.readouterr().err
    assert path.read_text() == "old"


@pytest.mark.live
@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_the_javascript_consumer_tells_a_right_step_from_a_wrong_one(tmp_path):
    vectors, wrong = tmp_path / "sgd.json", tmp_path / "wrong.mjs"
    vectors.write_text(json.dumps(written("sgd")))
    wrong.write_text((EXAMPLES / "sgd.mjs").read_text().replace("isFirst ? g : ", ""))

    def node(module):
        command = ["node", EXAMPLES / "check_vectors.mjs", vectors, module]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.returncode, done.stdout.splitlines()

    count = len(written("sgd")["vectors"])
    assert node(EXAMPLES / "sgd.mjs") == (0, [f"{count} pass, 0 fail, 0 skipped"])
    status, lines = node(wrong)
    assert status == 1
    suspects = [line for line in lines if line.startswith("suspect: ")]
    assert suspects[0].endswith("dampening is applied on the first step (spec/sgd.md#first-step)")
