"""The table of findings is the command's, and each failure in it has lines that confirm it."""

import os
import re
import sys
from pathlib import Path

import pytest

import steplaw
from tools.findings import gpu
from tools.findings.__main__ import PAGE, main
from tools.findings.confirmed import SECTIONS
from tools.findings.table import UNCONFIRMED, verdict, version

pytest.importorskip("pytorch_optimizer")
pytestmark = pytest.mark.live


def has_a_script(title, scripts):
    return ">>> " in scripts.partition(f"\n## {title}\n")[2].partition("\n#")[0]


def test_every_failure_is_confirmed_by_lines_that_do_not_use_steplaw():
    page = PAGE.read_text()
    assert UNCONFIRMED not in page
    scripts = "".join(each.read_text() for each in PAGE.parent.glob("examples/findings/*.txt"))
    for section in SECTIONS:
        assert f"\n### {section.title}\n" in page
        assert has_a_script(section.title, scripts)
    assert not re.search(r"(?m)^(>>>|\.\.\.) .*steplaw", scripts)


def test_each_defect_names_its_library_and_the_version_that_its_script_runs_on():
    defects = re.search(r"(?s)\n## Defects\n(.*?)\n## ", PAGE.read_text())[1]
    sections = defects.split("\n### ")[1:]
    assert sections
    for section in sections:
        library, package, stated = re.match(r"(\w+).*\n\n\*(\S+) (\S+)\.\* ", section).groups()
        assert library.lower().replace("pytorch", "torch") in package.replace("pytorch", "torch")
        assert stated == version(package).partition("+")[0], section
        script = (PAGE.parent / re.search(r"\[Script\]\((.*?)\)", section)[1]).read_text()
        assert f"{package} {stated}" in script and has_a_script(section.splitlines()[0], script)


def test_a_failure_that_no_section_covers_is_marked():
    crash = {"id": "crashed", "severity": "failure", "outcome": "TypeError: NoneType", "cases": []}
    report = {"findings": [crash]}
    assert UNCONFIRMED not in verdict("sgd torch.optim:SGD fused=True float32", report)
    assert UNCONFIRMED in verdict("sgd torch.optim:SGD foreach=True float32", report)


def test_the_command_gives_the_rows_of_the_page_and_resumes(tmp_path, capsys, monkeypatch):
    command = ["mlx", "--cache", str(tmp_path)]
    assert main(command) == 0
    printed = capsys.readouterr().out
    rows = [line for line in printed.splitlines() if line.startswith("| `")]
    assert rows and set(rows) <= set(PAGE.read_text().splitlines())

    monkeypatch.setattr(steplaw, "check", None)
    assert main(command) == 0
    assert capsys.readouterr().out == printed


def test_the_command_for_a_gpu_says_that_there_is_none(capfd, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setattr(gpu, "COMMANDS", [*gpu.COMMANDS[:2], gpu.COMMANDS[-1]])
    assert gpu.main() == 2
    assert len(re.findall("no device cuda|no usable CUDA device", capfd.readouterr().out)) == 3
