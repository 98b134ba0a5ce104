"""Runs code once for each side of each branch that it takes on a symbol."""

import sys
import sysconfig
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path as FilePath
from traceback import walk_stack
from typing import NoReturn, TypeAlias

from steplaw.errors import CheckError
from steplaw.tracing.nodes import ONE, Node, decided, either, leaf, make, rewritten

MOST_PATHS = 128
_OURS = str(FilePath(__file__).parent)
_STANDARD, _INSTALLED = sysconfig.get_path("stdlib"), "site-packages"
_FRAMEWORKS = (f"{_INSTALLED}/jax/", f"{_INSTALLED}/torch/nn/")

Outcome: TypeAlias = Mapping[str, Node]
Decisions: TypeAlias = Sequence[tuple[Node, bool]]


class UnreadableError(CheckError):
    """The formula of this code cannot be read."""


class NeedsNumbersError(Exception):
    """It could be read if these options were numbers."""


class Stop(BaseException):
    """Leaves the user's code, which may catch it all the same. The path remembers why."""


class Path:
    def __init__(self, answers: Sequence[bool]) -> None:
        self._answers = answers
        self.decisions: dict[Node, bool] = {}
        self.tests: set[Node] = set()  # that a step has made, in a branch or a selection
        self.error: Exception | None = None
        self.doubt: Exception | None = None  # an error, unless the code is about to raise its own
        self.rank = 0  # of the parameter
        self.first_step = 1  # the earliest that this step can be
        self.is_preparing = False  # this step only makes state, which symbols will replace
        self.is_stepping = False
        self.has_read_the_rank = False
        self.drops_non_finite = False  # over the reals, 0 * x and isnan(x) do not depend on x
        self.place = ""  # in the user's code, if that is not on the stack
        self.kept_options: set[str] = set()  # on whose first values a step has branched

    def decide(self, test: Node) -> bool:
        if test.op == "not":
            return not self.decide(test.args[0])
        if self.is_stepping:
            self.tests.add(test)
            self.kept_options |= {x.label for x in test.inputs if x.op == "given"}
        test = as_now(test)
        if test.op in ("gt", "ne"):
            test = decided(test.op, test.args[0], test.args[1], self.first_step) or test
        if test.op == "const":
            return test is ONE
        holds_for_the_run = test.reads_only("option", "side", "size")
        if test not in self.decisions and self.is_preparing and not holds_for_the_run:
            return True
        if test not in self.decisions:
            at = len(self.decisions)
            if at == MOST_PATHS:
                refuse("it branches without end, as a loop until convergence does")
            self.decisions[test] = self._answers[at] if at < len(self._answers) else True
        return self.decisions[test]


PATH: ContextVar[Path] = ContextVar("path")


def as_now(x: Node) -> Node:
    """With each option as it was given to the constructor taken for the option as it is now."""
    return rewritten(x, lambda each: leaf("option", each.label) if each.op == "given" else None)


def place_of(lines: Iterable[tuple[str, int]]) -> str:
    """The first of these that is in the user's code."""
    for file, line in lines:
        is_standard = file.startswith((_STANDARD, "<")) and _INSTALLED not in file
        if not (file.startswith(_OURS) or is_standard or any(x in file for x in _FRAMEWORKS)):
            return f"{file.rpartition(f'{_INSTALLED}/')[2]}, line {line}: "
    return ""


def refusal(why: str) -> UnreadableError:
    lines = ((frame.f_code.co_filename, line) for frame, line in walk_stack(sys._getframe()))
    return UnreadableError((PATH.get().place or place_of(lines)) + why)


def refuse(why: str, needs: Node | None = None) -> NoReturn:
    """`needs` is a part of the formula that would do no harm as a number."""
    path, error = PATH.get(), refusal(why)
    names = {x.label for x in needs.inputs if x.op in ("option", "given")} if needs else set()
    if names and needs and "lr" not in names and needs.reads_only("option", "given", "count"):
        path.error = path.error or NeedsNumbersError(*names)
    path.error = path.error or error
    raise Stop


def every_path(run: Callable[[Path], Outcome | None]) -> list[tuple[Decisions, Outcome | None]]:
    """`run` gives None for options that the code refuses."""
    found: list[tuple[Decisions, Outcome | None]] = []
    waiting: list[list[bool]] = [[]]
    while waiting:
        if len(found) == MOST_PATHS:
            raise UnreadableError(f"its branches make more than {MOST_PATHS} paths")
        token = PATH.set(path := Path(answers := waiting.pop()))
        try:
            outcome = run(path)
        except Stop:
            outcome = None
        finally:
            PATH.reset(token)
        if error := path.error or (path.doubt if outcome is not None else None):
            raise error
        taken = list(path.decisions.values())
        waiting += [[*taken[:at], False] for at in range(len(answers), len(taken))]
        found.append((list(path.decisions.items()), outcome))
    return found


def merged(paths: Sequence[tuple[Decisions, Outcome | None]], depth: int = 0) -> Outcome | None:
    """One formula for each name. State that a path does not have stays as it is."""
    if len(paths) == 1:
        return paths[0][1]
    test = paths[0][0][depth][0]
    if any(len(each[0]) <= depth or each[0][depth][0] is not test for each in paths):
        raise UnreadableError("it takes other branches when it is run again, so it hides state")
    x, y = (
        merged([each for each in paths if each[0][depth][1] is side], depth + 1)
        for side in (True, False)
    )
    if x is None or y is None:
        return y if x is None else x
    old = {name: leaf("state", name) for name in {**x, **y}}
    return {name: either(test, x.get(name, was), y.get(name, was)) for name, was in old.items()}


def all_of(decisions: Decisions) -> Node:
    result = ONE
    for test, holds in decisions:
        result = make("and", result, test if holds else make("not", test))
    return result
