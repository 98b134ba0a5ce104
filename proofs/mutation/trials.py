"""Tries mutants against the theorems that run their lines, the cheapest first."""

import hashlib
import inspect
import json
import signal
import time
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import NamedTuple, NoReturn
from unittest import mock

import proofs
import spec
import steplaw
from proofs.drivers import RULES, spec_of
from proofs.mutation.mutants import ENCLOSURE, MODULES, Line, Mutant, lines_reached
from proofs.outcome import Outcome, Verdict
from proofs.provers import inequalities
from proofs.theorem import Theorem

PATIENCE = 5  # seconds of CPU beyond five times what the proof itself takes


class Catch(NamedTuple):
    theorem: str
    how: str  # "refuted", or "stopped" by an error or a lack of proof


class Record:
    """The mutants that are caught. A file keeps them for as long as no source changes."""

    def __init__(self, file: Path | None) -> None:
        self._file, self._digest = file, _digest()
        rows = map(json.loads, file.read_text().splitlines() if file and file.exists() else [])
        self.caught = {name: Catch(*rest) for key, name, *rest in rows if key == self._digest}

    def add(self, mutant: Mutant, catch: Catch) -> None:
        self.caught[str(mutant)] = catch
        if self._file:
            with self._file.open("a") as stream:
                print(json.dumps([self._digest, str(mutant), *catch]), file=stream)


def _digest() -> str:
    folders = (Path(package.__path__[0]) for package in (proofs, spec, steplaw))
    files = sorted(each for folder in folders for each in folder.rglob("*.py"))
    sources = (each.read_bytes() for each in files if each.parent.name != "mutation")
    return hashlib.sha256(b"\0".join(sources)).hexdigest()[:16]


def modules_judged_by(theorem: Theorem) -> set[str]:
    """A rule or spec is judged by their equality, from which its other real theorems follow."""
    if "oracle" in theorem.rules:
        return set() if theorem.is_long else {ENCLOSURE}
    if "spec" not in theorem.name.split("-") and theorem.prover != "tree equality":
        return set()
    rules = [RULES[name] for name in theorem.rules]
    found = [module for x in rules for module in (inspect.getmodule(x.step), spec_of(x))]
    for module in found:
        for value in vars(module).values():
            used = value if isinstance(value, ModuleType) else inspect.getmodule(value)
            if used and used.__name__ in MODULES and used not in found:
                found.append(used)
    return {module.__name__ for module in found if module}


# A mutant leaves most claims as they were.
@mock.patch.object(inequalities, "_holds", cache(inequalities._holds))
def try_mutants(
    mutants: Sequence[Mutant],
    theorems: Sequence[Theorem],
    record: Record,
    explained: Collection[Mutant],
) -> set[Line]:
    """Gives the lines that some theorem runs. An explained mutant is spared the long theorems."""
    reached: set[Line] = set()
    for is_long in (False, True):
        alive = [m for m in mutants if str(m) not in record.caught]
        alive = [m for m in alive if not (is_long and m in explained)]
        modules = {each.line[0] for each in alive}
        runs = [
            _run(each, sorted(judged))
            for each in theorems
            if each.is_long == is_long and (judged := modules & modules_judged_by(each))
        ]
        for seconds, theorem, lines in sorted(runs, key=lambda run: run[0]):
            reached |= lines
            for mutant in (m for m in alive if m.line in lines and str(m) not in record.caught):
                if how := _how_caught(mutant, theorem, PATIENCE + 5 * seconds):
                    record.add(mutant, Catch(theorem.name, how))
    return reached


def _run(theorem: Theorem, modules: Sequence[str]) -> tuple[float, Theorem, set[Line]]:
    with lines_reached(modules) as lines:
        start = time.process_time()
        outcome = theorem.check()
        seconds = time.process_time() - start
    if outcome.verdict is not Verdict.PROVED:
        raise SystemExit(f"{theorem.name} is not proved of the code as it stands: {outcome.detail}")
    return seconds, theorem, lines


def _how_caught(mutant: Mutant, theorem: Theorem, seconds: float) -> str | None:
    """To run out of time shows nothing."""

    def give_up(*_: object) -> NoReturn:
        raise TimeoutError

    signal.signal(signal.SIGVTALRM, give_up)
    with mutant.applied():
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
        outcome: Outcome = theorem.check()
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    if outcome.verdict is Verdict.UNDECIDED:
        return None if "TimeoutError" in outcome.detail else "stopped"
    return "refuted" if outcome.verdict is Verdict.REFUTED else None
