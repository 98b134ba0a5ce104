"""Writes a template as a user does, and runs what the manual says of it."""

import os
import re
import subprocess
import sys
from pathlib import Path

from steplaw.cli import main

PAGE = Path(__file__).parents[2] / "docs" / "programs.md"


def written(directory, source, *words, edits=()):
    """The path of `source` after `steplaw init WORDS`. `edits` are replacements in it."""
    assert main(["init", *words, str(directory)]) == 0
    text = (directory / source).read_text()
    for old, new in dict(edits).items():
        assert old in text, old
        text = text.replace(old, new)
    (directory / source).write_text(text)
    return directory / source


def runs_of_the_manual(directory, language):
    """Each command of the page's block for this language, run with every GPU hidden."""
    block = re.search(rf"(?s)```sh\n(steplaw init {language}\b.*?)```", PAGE.read_text())[1]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    how = {"cwd": directory, "env": os.environ | {"PATH": path, "CUDA_VISIBLE_DEVICES": ""}}
    init, *commands = block.splitlines()
    runs = [
        subprocess.run(command, shell=True, capture_output=True, text=True, **how)
        for command in (init, *commands)
    ]
    assert [line.strip() for line in runs[0].stdout.splitlines()[2:]] == commands
    return runs[1:]


def failures(report):
    return {each.id: str(each) for each in report.failures}
