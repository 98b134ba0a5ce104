"""Tries mutants against the theorems that run their lines, first those that catch most cheaply."""

import hashlib
import inspect
import json
import signal
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import NamedTuple, NoReturn
from unittest import mock

import z3

import proofs
import spec
import steplaw
from proofs.drivers import RULES, spec_of
from proofs.mutation.mutants import BOUND, MODULES, Function, Line, Mutant, lines_reached
from proofs.outcome import Verdict
from proofs.provers import inequalities, solver
from proofs.provers.solver import Query, Term
from proofs.theorem import Theorem

PATIENCE = 5  # seconds of CPU beyond five times what the proof itself takes


class Catch(NamedTuple):
    theorem: str
    how: str  # "refuted", or "stopped" by an error or a lack of proof


class Record:
    """The mutants that are caught. A file keeps them for as long as no source changes.

    After a change, it still says which theorem to try first.
    """

    def __init__(self, file: Path | None) -> None:
        self._file, self._digest = file, _digest()
        lines = file.read_text().splitlines() if file and file.exists() else []
        rows = list(map(json.loads, lines))
        self.caught = {name: Catch(*rest) for key, name, *rest in rows if key == self._digest}
        self.last_caught_by = {name: theorem for _, name, theorem, _ in rows}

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
        return set(BOUND)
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


@contextmanager
def _remembering_proofs() -> Iterator[None]:
    """A mutant leaves most claims as they were."""
    ask, proved = solver.ask, set[tuple[object, ...]]()

    def ask_once(tactics: Sequence[str], formula: Term) -> tuple[Query, object]:
        if (*tactics, formula) in proved:
            return Query(formula, "unsat"), None
        query, asked = ask(tactics, formula)
        if query.answer == "unknown" and asked.reason_unknown() == "timeout":
            raise TimeoutError
        if query.answer == "unsat":
            proved.add((*tactics, formula))
        return query, asked

    with (
        mock.patch.object(solver, "ask", ask_once),
        mock.patch.object(inequalities, "_holds", cache(inequalities._holds)),
    ):
        yield


class _Run(NamedTuple):
    """Of a theorem, on the code as it stands."""

    theorem: Theorem
    seconds: float
    lines: set[Line]


class _Experience:
    """What each theorem has cost, and has caught, among the mutants of one function."""

    def __init__(self) -> None:
        self._seconds = defaultdict[str, float](float)
        self._catches = Counter[str]()

    def seconds_for_a_catch(self, run: _Run) -> float:
        name = run.theorem.name
        return (run.seconds + self._seconds[name]) / (1 + self._catches[name])

    def add(self, run: _Run, seconds: float, is_caught: bool) -> None:
        self._seconds[run.theorem.name] += seconds
        self._catches[run.theorem.name] += is_caught


@_remembering_proofs()
def try_mutants(
    mutants: Sequence[Mutant],
    theorems: Sequence[Theorem],
    record: Record,
    explained: Collection[Mutant],
) -> set[Line]:
    """Gives the lines that some theorem runs. An explained mutant is spared the long theorems."""
    alive = [each for each in mutants if str(each) not in record.caught]
    modules = {each.line[0] for each in alive}
    judged = ((each, modules & modules_judged_by(each)) for each in theorems)
    runs = [_run(theorem, sorted(names)) for theorem, names in judged if names]
    experience = defaultdict[Function, _Experience](_Experience)
    for mutant in alive:
        relevant = [each for each in runs if mutant.line in each.lines]
        if mutant in explained:
            relevant = [each for each in relevant if not each.theorem.is_long]
        of_function, likeliest = experience[mutant.function], record.last_caught_by.get(str(mutant))
        relevant.sort(key=of_function.seconds_for_a_catch)
        relevant.sort(key=lambda run: run.theorem.name != likeliest)
        if catch := _first_catch(mutant, relevant, of_function):
            record.add(mutant, catch)
    return {line for each in runs for line in each.lines}


def _first_catch(mutant: Mutant, runs: Sequence[_Run], experience: _Experience) -> Catch | None:
    with mutant.applied():
        for run in runs:
            start = time.process_time()
            how = _how_caught(run.theorem, PATIENCE + 5 * run.seconds)
            experience.add(run, time.process_time() - start, how is not None)
            if how:
                return Catch(run.theorem.name, how)
    return None


def _run(theorem: Theorem, modules: Sequence[str]) -> _Run:
    with lines_reached(modules) as lines:
        start = time.process_time()
        outcome = theorem.check()
        seconds = time.process_time() - start
    if outcome.verdict is not Verdict.PROVED:
        raise SystemExit(f"{theorem.name} is not proved of the code as it stands: {outcome.detail}")
    return _Run(theorem, seconds, lines)


def _how_caught(theorem: Theorem, seconds: float) -> str | None:
    """To run out of time shows nothing."""

    def give_up(*_: object) -> NoReturn:
        raise TimeoutError

    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    z3.set_param(timeout=round(1000 * seconds))  # no signal interrupts Z3
    outcome = theorem.check()
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    z3.reset_params()
    if outcome.verdict is Verdict.UNDECIDED:
        return None if "TimeoutError" in outcome.detail else "stopped"
    return "refuted" if outcome.verdict is Verdict.REFUTED else None
