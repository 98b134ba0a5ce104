"""`steplaw vectors`."""

import sys
from typing import Annotated

import typer

from steplaw.api import plan_of
from steplaw.cli import common, outputs
from steplaw.errors import CheckError
from steplaw.vectors import schema_text, vectors_text


def vectors(
    rule: Annotated[str | None, typer.Argument(metavar="RULE", help="See `steplaw rules`.")] = None,
    choose: common.Choose = None,
    dtype: common.Dtype = "float32",
    precision: common.Contract = None,
    mix: common.Mix = None,
    output: common.Output = None,
    schema: Annotated[
        bool, common.option(common.OUTPUT, "--schema", "", "Write their JSON schema instead.")
    ] = False,
) -> None:
    """Write JSON test vectors, for a project without Python."""
    if schema == (rule is not None):
        raise CheckError("give either a rule or --schema")
    outputs.require_writable(output, common.files_of(rule or ""))
    if rule is None:
        text = schema_text()
    else:
        plan = plan_of(
            rule,
            choices=common.pairs_of("--choose", choose),
            dtype=dtype,
            precision=common.pairs_of("--precision", precision),
            mix=mix,
        )
        with common.progress() as progress:
            progress("trying each known fault on each vector")
            text = vectors_text(plan)
    if output:
        outputs.write(output, [text])
    else:
        sys.stdout.buffer.write(text.encode())
