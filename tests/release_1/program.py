"""A user's program that calls every public part of commit adc4858. Run it in an empty folder."""

import json
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
from hypothesis import Phase, given, settings

import steplaw
from steplaw import checkpoint, fast, optim, strategies
from steplaw.auditing import Audit, Finding, Measurement, Reproducer, WrongStepError
from steplaw.upstreams import autodiff, bendtorch, caffe2, executorch

SUBJECTS = """
class Right:
    def __init__(self, params, lr, momentum=0.0, dampening=0.0, label=""):
        self.params, self.buffers = params, {}
        self.lr, self.momentum, self.dampening = lr, momentum, dampening

    def step(self, grads):
        for index, (p, g) in enumerate(zip(self.params, grads)):
            if g is not None:
                if self.momentum:
                    g = self.buffers[index] = self.buffer(self.buffers.get(index), g)
                p -= self.lr * g

    def buffer(self, old, g):
        return g.copy() if old is None else self.momentum * old + (1 - self.dampening) * g


class Wrong(Right):
    def buffer(self, old, g):
        return super().buffer(0 * g if old is None else old, g)
"""

SPEAKER = """
import struct, sys

def number(word):
    return struct.unpack(">d", bytes.fromhex(word))[0]

print("steplaw-program 1", "formats float64", "options lr", "ready", sep="\\n", flush=True)
for verb, *words in filter(None, map(str.split, sys.stdin)):
    if verb == "case":
        buffers, views = {}, {}
        print("begin", words[0])
    elif verb == "option" and words[0] == "lr":
        lr = number(words[1])
    elif verb == "buffer":
        buffers[words[0]] = [number(words[2])] * int(words[1])
    elif verb == "cells":
        first = int(words[1])
        buffers[words[0]][first : first + int(words[2])] = map(number, words[3:])
    elif verb in ("param", "grad"):
        size = 1
        for side in words[5 : 5 + int(words[4])]:
            size *= int(side)
        views[verb, words[0]] = words[2], int(words[3]), size
    elif verb == "step":
        for index in [index for role, index in views if role == "grad"]:
            (p, at, size), (g, start, _) = views["param", index], views.pop(("grad", index))
            for i in range(size):
                buffers[p][at + i] -= lr * buffers[g][start + i]
            cells = (struct.pack(">d", x).hex() for x in buffers[p][at : at + size])
            print("cells", p, at, size, *cells)
    if verb in ("start", "step", "end"):
        print("ended" if verb == "end" else "ok", flush=True)
"""

TESTS = """
import steplaw
from mine import Right, Wrong

test_right = steplaw.conformance_tests("sgd", Right, dtype=["float32", "float64"], case="rule")
test_wrong = steplaw.conformance_tests("sgd", Wrong, case="rule/first-step")
"""

DEVIATION = """
[[tool.steplaw.deviations]]
rule = "sgd"
finding = "first-step-dampened"
check = "rule/*"
subject = "Wrong"
dtype = "float32"
reason = "as in MLX"
"""


def f32(values):
    return np.array(values, np.float32)


def raises(kind, function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except kind:
        return True
    return False


def command(line):
    words = [sys.executable, "-m", "steplaw", *line.replace("PYTHON", sys.executable).split()]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout


def checks():
    seen = []
    report = steplaw.check(
        "sgd",
        "mine.py:Right",
        dtype=np.float32,
        keywords={"label": "x"},
        seed=1,
        search=3,
        quick=False,
        case="behaviour/search",
        shrink=False,
        strict=False,
        profile=None,
        timeout=20,
        project=".",
        progress=seen.append,
    )
    assert isinstance(report, steplaw.Report) and report and report.conforms
    assert (report.rule, report.dtype, report.seed) == ("sgd", "float32", 1)
    assert report.subject == "mine.py:Right" and "behaviour/search" in seen
    assert report.tested["behaviour/search"] and report.not_tested
    assert str(report).endswith("\nCONFORMS") and not report.stale_deviations

    report = steplaw.check("sgd", "mine.py:Wrong", case="rule")
    [finding] = report.failures
    assert isinstance(finding, steplaw.Finding) and not report and not report.notes
    assert (finding.id, finding.severity) == ("first-step-dampened", "failure")
    assert finding.is_cause and finding.clause == "spec/sgd.md#first-step"
    assert finding.checks[0] == "rule/first-step" and finding.cases[0].startswith("rule/")
    assert finding.text and finding.place and finding.inputs and finding.outcome
    assert finding.pattern is None and finding.reason is None
    assert json.loads(report.to_json())["findings"][0]["id"] == finding.id

    report = steplaw.check("sgd", fast.SGD, case="bits", keywords={"profile": "torch-fma"})
    assert report.profiles == ("torch-fma",)
    assert report.nearest_profile is None and report.first_differing_bits is None
    assert raises(steplaw.CheckError, steplaw.check, "sdg", fast.SGD)
    assert issubclass(steplaw.CheckError, ValueError)

    found = steplaw.identify(fast.KerasSGD, dtype="float32", keywords={}, timeout=20)
    assert isinstance(found, steplaw.Identification) and found and found.difference is None
    assert (found.rule, found.profiles, found.also_matches) == ("sgd.keras", ("plain",), ())
    assert json.loads(found.to_json())["matches"] and found.subject in str(found)


def command_line():
    flags = "--dtype float32 --with label=x --seed 2 --search 0 --quick --timeout 20"
    assert command(f"check sgd mine.py:Right {flags} --case rule --strict --json r.json")[0] == 0
    assert json.loads(Path("r.json").read_text())["conforms"]
    assert command("check sgd mine.py:Wrong --case rule/first-step --no-shrink")[0] == 1
    assert command("check sgd mine.py:Right --case bits --profile torch-fma --shrink")[0] == 1
    assert command("check sgd mine.py:Missing")[0] == 2
    assert command("identify mine.py:Right --json i.json")[0] == 0
    assert json.loads(Path("i.json").read_text())["rule"] == "sgd"
    assert "storm.caffe2" in command("rules")[1]
    assert command("explain spec/sgd.md#first-step")[1].startswith("### First step")
    assert command("init c c --rule adam --dtype float64")[0] == command("init python py")[0] == 0
    assert all(map(Path.exists, map(Path, ["c/kernel.c", "c/steplaw.h", "py/subject.py"])))
    assert command("vectors sgd.tape --dtype float64 -o v.json")[0] == 0
    assert json.loads(Path("v.json").read_text())["version"] == 1
    assert json.loads(command("vectors --schema")[1])


def programs():
    speaker, some = [sys.executable, "speaker.py"], "--dtype float64 --case rule"
    assert command(f"check sgd {some} -- PYTHON speaker.py")[0] == 0
    assert steplaw.check("sgd.tape", speaker, dtype="float64", case="accuracy")
    Path("offer.txt").write_bytes(subprocess.check_output(speaker, input=b""))
    assert command(f"cases sgd {some} --offer offer.txt --seed 1 --output cases.txt")[0] == 0
    answers = subprocess.check_output(speaker, input=Path("cases.txt").read_bytes())
    Path("results.txt").write_bytes(answers)
    assert command("verify cases.txt results.txt --name mine --strict --json r.json")[0] == 0
    assert json.loads(Path("r.json").read_text())["subject"] == "mine"


def plugin():
    Path("project").mkdir()
    for name, text in {
        "mine.py": SUBJECTS,
        "test_it.py": TESTS,
        "pyproject.toml": DEVIATION,
    }.items():
        Path("project", name).write_text(text)
    words = [sys.executable, "-m", "pytest", "-q", "-k", "rule/"]
    done = subprocess.run(words, cwd="project", capture_output=True, text=True, check=False)
    assert "4 passed, 1 xfailed" in done.stdout, done.stdout
    [finding] = steplaw.check("sgd", "mine.py:Wrong", case="rule", project="project").findings
    assert (finding.severity, finding.reason) == ("known", "as in MLX")


def properties():
    @settings(
        max_examples=5, deadline=None, database=None, derandomize=True, phases=[Phase.generate]
    )
    @given(strategies.cases("sgd", "float64"), strategies.options("adam"), strategies.tensors(3))
    def test(case, options, cells):
        assert isinstance(case, strategies.Case) and case.steps and case.shapes and case.options
        fast.Adam([cells], **options).step([np.ones(3, np.float32)])
        strategies.assert_conforms(fast.SGD, case, {"profile": "plain"})

    test()


def optimizers(module):
    def moved(build, *arguments, **keywords):
        weights = [1.0]
        build([weights], *arguments, **keywords).step([[2.0]])
        return weights[0]

    assert moved(module.SGD, 0.5, 0.5, 0, 1, True, maximize=True, profile="torch-fma") == 1.75
    assert moved(module.TapeSGD, 0.25) == moved(module.ExecuTorchSGD, 0.25, 0.5, 0, 0, False) == 0.5
    assert moved(module.AutodiffSGD, lr=0.25) == 1.5
    assert moved(module.KerasSGD, 0.25, 0.5, True, None) == 0.25
    assert moved(module.OnnxMomentum, 0.25, 0.5, 1, 0, "nesterov") == 0.25
    assert moved(module.Adam, 1, (0.5, 0.75), 2, 0, True) == 0.5
    assert moved(module.AdamW, 1, (0.5, 0.75), 2, 0.25) == 0.25
    assert moved(module.Adagrad, 1, 0, 0, 12, 0) == 0.5
    assert moved(module.RMSprop, 1, 0.75, 1, 0, 0.5, False) == 0
    assert moved(module.Storm, 1, 4, 1) == 0
    assert moved(module.Caffe2Storm, -1, 2, 0, 4) == 0.5
    assert raises(ValueError, module.SGD, [[1.0]], lr=-1)
    assert raises(TypeError, module.SGD, [[1.0]], rate=1)

    first, second, third = f32([1]), f32([1]), f32([1])
    sgd = module.SGD([{"params": [first]}, {"params": [second], "lr": 0.5}], lr=1, momentum=0.5)
    sgd.add_group([third], lr=0.125)
    sgd.configure(group=0, lr=0.25)
    sgd.step([f32([1])] * 3)
    assert [first[0], second[0], third[0]] == [0.75, 0.5, 0.875]
    sgd.load(sgd.save())
    assert sgd.state()[2]["momentum_buffer"].tolist() == [1]

    table = f32([1, 3])
    module.Caffe2Storm([table], -1, 2, 0, 6).step_sparse([([1, 1], f32([1, 1]))])
    assert table.tolist() == [1, 2.375]
    storm = module.Storm([weights := [1.0]], k=1, w=4, c=1)
    storm.step([[2.0]])
    storm.step([[0.0]], previous_grads=[[2.0]])
    assert weights == [0]

    class Counting(module.SGD):
        def __init__(self, params, lr):
            super().__init__(params, lr, momentum=0.5)

    assert moved(Counting, 0.25) == 0.5 and Counting.rule == "sgd"


def regression(module):
    data = [[1.0, 2.0], [1.0, 0.0]], [4.0, 1.0]
    trainer = module.Regression([[1.0], [2.0]], *data, [[0], [1]], 0.25, 0, "momentum", 1e-10)
    trainer.step()
    trainer.configure(lr=0.5)
    assert trainer.weights().tolist() == [0.75, 1.5] and trainer.state()[0]["update"] == 1
    trainer.load(trainer.save(), trainer.weights())
    checkpoint.save("run.safetensors", trainer)
    other = module.Regression([[0.0, 0.0]], *data, placement=[[1, 0]], lr=1)
    checkpoint.restore("run.safetensors", other)
    assert other.weights().tolist() == [0.75, 1.5]
    part = checkpoint.read("run.safetensors", [1])
    assert isinstance(part, checkpoint.Checkpoint) and part.progress == checkpoint.Progress(0, 1, 1)
    checkpoint.write("part.safetensors", part)
    assert checkpoint.describe("part.safetensors").coordinates == 1
    assert raises(checkpoint.CheckpointError, checkpoint.restore, "part.safetensors", other)


def upstreams(backend):
    tensors = f32([1, 3]), f32([0, 0]), f32([6]), f32([1, 1])
    dense = caffe2.storm(*tensors, f32([-1]), momentum=2, beta=0, in_place=False, backend=backend)
    assert isinstance(dense, caffe2.Outputs) and dense.param.tolist() == [0.75, 2.75]
    caffe2.sparse_storm(*tensors, np.array([1, 1]), f32([-1]), momentum=2, beta=0, backend=backend)
    assert tensors[0].tolist() == [1, 2.375]

    weight, bias, grad = f32([2]), f32([2]), f32([1])
    sgd = executorch.SGD(
        [("w", weight)], executorch.Options(0.5, weight_decay=0.5), backend=backend
    )
    sgd.add_group([("b", bias)], executorch.Options(lr=0.25))
    assert sgd.step(["b", "w"], [f32([1]), grad]) is executorch.Status.OK
    assert (weight[0], bias[0], grad[0]) == (1, 1.75, 2)

    tape = bendtorch.Tape()
    leaf = tape.leaf(f32(3))
    tape.backward(tape.record(bendtorch.Kind.MUL, leaf, leaf))
    assert bendtorch.step(tape, 0.25, [leaf], backend=backend) is bendtorch.Status.OK
    assert isinstance(tape[leaf], bendtorch.Entry) and tape[leaf].value == 1.5

    linear = autodiff.Operation("Linear", [f32([1])])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        autodiff.SGD(0.25, backend=backend).step2([linear])
    assert caught[0].category is autodiff.MissingBackwardWarning
    linear.backward([f32([-2])])
    autodiff.SGD(0.25, backend=backend).step([linear])
    assert linear.values[0][0] == 0.5
    assert len(autodiff.MiniBatch(3, seed=0).next(f32([1, 2]), f32([3, 4]))[0]) == 3


def audits():
    import torch

    class Doubled(torch.optim.SGD):
        def step(self, closure=None):
            super().step(closure)
            self.param_groups[0]["params"][0].data.mul_(2)

    def audited(kind, **keywords):
        param = torch.nn.Parameter(torch.ones(2))
        param.grad = torch.ones(2)
        optimizer = kind([param], lr=0.5)
        with steplaw.audit(optimizer, **keywords) as run:
            optimizer.step()
            optimizer.step()
        return run

    run = audited(torch.optim.AdamW, every=2)
    assert isinstance(run, Audit) and run.finding is None
    assert (run.steps, run.checked, run.wrong, run.unbounded) == (2, 1, 0, 0)
    [measured] = run.measurements()
    assert isinstance(measured, Measurement) and measured.step == 1
    assert measured.error <= measured.bound and measured.share <= 1
    assert run.plot("audit.png") and Path("audit.png").exists()
    assert raises(WrongStepError, audited, Doubled) and issubclass(WrongStepError, AssertionError)

    finding = audited(Doubled, raises=False).finding
    assert isinstance(finding, Finding) and isinstance(finding.reproducer, Reproducer)
    assert (finding.rule, finding.step, finding.parameter, finding.cell) == ("sgd", 1, 0, (0,))
    assert (finding.quantity, finding.expected, finding.got) == ("param", 0.5, 1)
    assert (finding.wrong_cells, finding.cells, finding.idle) == (2, 2, False)
    assert finding.bound < 1e-6 and finding.label and finding.strides["param"] == (1,)
    assert WrongStepError(finding).finding is finding and "wrong at step 1" in str(finding)
    assert finding.reproducer.cells == 1 and "optimizer.step()" in finding.reproducer.script()
    assert isinstance(finding.reproducer.build(), Doubled)


def libraries():
    fast.set_threads(1)
    fast.set_threads(None)
    for module in (optim, fast):
        optimizers(module)
        regression(module)
        upstreams(module.__name__.removeprefix("steplaw."))


if __name__ == "__main__":
    Path("mine.py").write_text(SUBJECTS)
    Path("speaker.py").write_text(SPEAKER)
    globals()[sys.argv[1]]()
