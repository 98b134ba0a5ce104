"""`steplaw audit`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from steplaw.cli import common, outputs
from steplaw.errors import CheckError
from steplaw.report.commands import keyword_value

DEFAULT_BUDGET = 100_000  # cells


def audit(
    script: Annotated[
        str, typer.Argument(metavar="SCRIPT", help="The script, or with -m a module.")
    ],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[ARGUMENTS]", help="They go to the script.")
    ] = None,
    is_module: Annotated[
        bool, common.option(common.SUBJECT, "-m", "", "Run a module, as python -m does.")
    ] = False,
    rule: Annotated[
        list[str] | None,
        common.option(
            common.EXPECTED,
            "--rule",
            "RULE",
            "Hold the optimizer to this rule. Repeat it to give each parameter group its own.",
        ),
    ] = None,
    choose: common.Choose = None,
    precision: common.Contract = None,
    strict: common.Strict = False,
    state: Annotated[
        list[str] | None,
        common.option(
            common.SUBJECT,
            "--state",
            "NAME=KEY",
            "The optimizer's key for some state of the rule, as in exp_avg=first.",
        ),
    ] = None,
    options: Annotated[
        list[str] | None,
        common.option(
            common.SUBJECT,
            "--options",
            "NAME=KEY",
            "The key of an option in param_groups, as in lr=rate, or its value, as in eps=1e-6.",
        ),
    ] = None,
    budget: Annotated[
        str,
        common.option(
            common.CASES,
            "--budget",
            "N",
            'How many cells to judge in each step. Give a number, a share such as 0.01, or "all".',
        ),
    ] = str(DEFAULT_BUDGET),
    every: Annotated[int, common.option(common.CASES, "--every", "N", "Judge one step in N.")] = 1,
    json: common.Json = None,
) -> int:
    """Run a training script, and audit each PyTorch optimizer that steps.

    The exit status is the script's own if that is not 0. Otherwise it is 1 for a failure, 2 if
    nothing was judged, and 0.
    """
    from steplaw.auditing.claims import claims_of
    from steplaw.auditing.script import run_audited
    from steplaw.auditing.session import Audit

    if not is_module and not os.path.exists(script):
        raise CheckError(f"there is no file {script}; for a module, give -m")
    path = _of_this_rank(json.absolute()) if json else None  # the script may change directory
    outputs.require_writable(path, [script, *(arguments or ())])
    given = {name: keyword_value(x) for name, x in common.pairs_of("--options", options).items()}
    claims = claims_of(
        rule, common.pairs_of("--choose", choose), common.pairs_of("--state", state), given
    )
    contract = common.pairs_of("--precision", precision)
    run = Audit(claims, contract, _cells(budget), every, raises=False, strict=strict, project=".")
    process = os.getpid()
    status = run_audited(run, script, arguments or (), is_module)
    if os.getpid() != process:  # the script has forked, and this is its child
        return status
    sys.stdout.flush()
    print(f"\nsteplaw audit: {run}", file=sys.stderr, flush=True)
    if path:
        outputs.write(path, [run.to_json()])
    if status or any(each.severity == "failure" for each in run.findings):
        return status or 1
    return 0 if any(x.resolution or x.has_nothing_to_judge for x in run.records) else 2


def _cells(budget: str) -> float | None:
    if budget == "all":
        return None
    if not isinstance(amount := keyword_value(budget), int | float):
        raise CheckError(f'--budget takes a number or "all", not {budget!r}')
    return amount


def _of_this_rank(path: Path) -> Path:
    """torchrun gives each process these two variables."""
    if os.environ.get("WORLD_SIZE", "1") == "1" or not os.environ.get("RANK", "").isdigit():
        return path
    return path.with_suffix(f".rank{os.environ['RANK']}{path.suffix}")
