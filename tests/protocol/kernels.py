"""Builds C kernels as a user does: the starting point, with a step put in."""

import re
import subprocess
from pathlib import Path

from steplaw.api import format_named
from steplaw.rules import BUILT_IN
from steplaw.templates import LANGUAGES

STEPS = Path(__file__).parent / "steps"
WARNINGS = ("-Wall", "-Wextra", "-pedantic", "-Werror")

# The same step, on arrays of any strides.
STRIDED = {
    "STEPLAW_CONTIGUOUS_ONLY 1": "STEPLAW_CONTIGUOUS_ONLY 0",
    "steplaw_cell *value = p->value.data, *grad = p->grad.data;": "",
    "value[i]": "*steplaw_at(&p->value, i)",
    "grad[i]": "*steplaw_at(&p->grad, i)",
}


def filled(source, step):
    text, count = re.subn(r"(?s)/\* Your step goes here.*?;\n(?= *})", lambda _: step, source)
    assert count == 1
    return text


def build(directory, rule="sgd", flags=("-O2",), edits=(), dtype="float32"):
    """The command that runs it. `edits` are replacements in the finished source."""
    texts = LANGUAGES["c"](BUILT_IN[rule], format_named(dtype))
    source = filled(texts["kernel.c"], (STEPS / f"{rule}.c").read_text())
    for old, new in dict(edits).items():
        assert old in source, old
        source = source.replace(old, new)
    for name, text in (texts | {"kernel.c": source}).items():
        (directory / name).write_text(text)
    command = ["cc", "-std=c99", *WARNINGS, *flags, "kernel.c", "-o", "kernel", "-lm"]
    subprocess.run(command, cwd=directory, check=True)
    return [str(directory / "kernel")]
