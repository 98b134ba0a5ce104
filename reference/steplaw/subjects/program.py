"""A subject in another process, in any language."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Self

from steplaw.cases.case import Case, Stop, Trace
from steplaw.errors import CheckError, WrongRuleError
from steplaw.loading import name_of
from steplaw.numbers.arrays import format_of
from steplaw.numbers.formats import Format
from steplaw.protocol.answers import Conversation
from steplaw.protocol.child import Child, FloodError, SilenceError
from steplaw.protocol.greeting import Greeting, read_greeting
from steplaw.protocol.requests import FIRST_LINE, Script, Terms
from steplaw.protocol.words import ProtocolError
from steplaw.rules.rule import Rule
from steplaw.running.subject import SCALING, Offer, Subject
from steplaw.subjects.adapter import Adapter, offer_of
from steplaw.subjects.keywords import Keywords

MOST_STALLS = 3  # time-outs, floods and failures to start again, before the rest is not run


def agree(
    rule: Rule, name: str, greeting: Greeting, keywords: Mapping[str, object]
) -> tuple[Offer, Terms]:
    """What a greeting amounts to under a rule."""
    # The dialects of a rule are sent the same lines, so a program need name only one of them.
    spoken = [name for name in (rule.name, rule.page, rule.family) if name in greeting.rules]
    if greeting.rules and not spoken:
        raise WrongRuleError(f"{name} offers {', '.join(greeting.rules)}, not {rule.name}")
    if not greeting.rules and (rule.takes_two_gradients or rule.setting_keywords):
        needs = f'{rule.name} has inputs of its own, so it needs "rules {rule.name}"'
        raise WrongRuleError(f"{needs} in the greeting of {name}")
    # An option is one number on the wire, so `betas` and the like are not options here.
    options = frozenset(greeting.options) & {n for o in rule.options for n in (o.name, *o.aliases)}
    names = {each.options[0]: each.keyword for each in rule.spelled_for(options)}
    others = {key: value for key, value in keywords.items() if key not in names.values()}
    if foreign := sorted(others.keys() - set(greeting.keywords)):
        kind = WrongRuleError if foreign[0] in options else CheckError
        raise kind(f"{name} takes no keyword {foreign[0]!r} under {rule.name}")
    has_groups = "groups" in greeting.features
    abilities = Adapter(
        object,
        Keywords(options | set(rule.setting_keywords)),
        Keywords(frozenset([*greeting.changeable, *(["group"] if has_groups else [])])),
        add_group=Keywords(takes_any=True) if has_groups else None,
        saves="save" in greeting.features,
        shows_state="state" in greeting.features,
        is_of_library=False,
        takes_sparse="sparse" in greeting.features,
        scaling=SCALING if "scaling" in greeting.features else frozenset(),
    )
    fixed = {key: value for key, value in keywords.items() if key not in others}
    offer = replace(offer_of(rule, name, abilities, fixed), has_instances=False)
    if not offer.remarks and (unknown := sorted(set(greeting.options) - set(names.values()))):
        offer = replace(offer, remarks=(f"{', '.join(unknown)}: not options of {rule.name}",))
    return offer, Terms(
        [*spoken, rule.name][0], names, {key: _word(key, others[key]) for key in others}
    )


def lack_of(greeting: Greeting, formats: Collection[Format]) -> str | None:
    """Why a program cannot take these formats in one case, if it cannot."""
    if lacking := sorted({each.name for each in formats} - set(greeting.formats)):
        return f"offers {', '.join(greeting.formats)}, not {lacking[0]}"
    if len(formats) > 1 and "mixed" not in greeting.features:
        return 'does not offer the feature "mixed", for several formats in one case'
    return None


def _word(key: str, value: object) -> str:
    word = str(value).lower() if isinstance(value, bool) else str(value)
    if not isinstance(value, str | int | float) or not re.fullmatch("[!-~]{1,255}", word):
        raise CheckError(f"{key} cannot be {value!r}: a program takes a number or one ASCII word")
    return word


class ProgramSubject(Subject):
    """A program, taken for one rule."""

    def __init__(self, rule: Rule, program: "Program", keywords: Mapping[str, object]) -> None:
        self.name, self._program = program.name, program
        self.offer, self._terms = agree(rule, self.name, program.greeting, keywords)
        self._state_names = rule.state if self.offer.shows_state else ()

    def run(self, case: Case) -> Trace:
        if case.huge_size:
            raise CheckError("--huge is for Python subjects: a program is sent every cell as text")
        if lack := lack_of(self._program.greeting, {format_of(x.dtype) for x in case.arrays()}):
            return Trace([], Stop("unsupported", f"it {lack}"))
        if len(stalls := self._program.stalls) >= MOST_STALLS:
            self.gave_up = f"the program had stalled {MOST_STALLS} times, first in {stalls[0]}"
            # Not "unsupported", with which a check could pass on the few cases that did run.
            return Trace([], Stop("timed-out", f"not run, as {self.gave_up}", ends_process=True))
        return self._program.run(case, self._terms, self._state_names)


class Program:
    """One process takes case after case. It is started anew after a crash."""

    def __init__(self, command: Sequence[str], timeout: float) -> None:
        if os.name != "posix":
            raise CheckError(
                "a live program needs Linux or macOS; here, use `steplaw cases` and `verify`"
            )
        if not command:
            raise CheckError("the command is empty")
        self.name, self._command, self._timeout = name_of(list(command)), list(command), timeout
        self.stalls: list[str] = []  # the ids of the cases
        self._child: Child | None = None
        self._runs = 0
        try:
            self.greeting = self._start()
        except ProtocolError as error:
            is_silent = isinstance(error.__cause__ or error, SilenceError)
            hint = "; it must flush its output after the greeting" if is_silent else ""
            raise CheckError(f"{self.name} {self._abandon(error)}{hint}") from error
        except BaseException:
            self.__exit__()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        child, self._child = self._child, None
        if child:
            child.close()

    def run(self, case: Case, terms: Terms, state_names: Collection[str]) -> Trace:
        try:
            if self._child is None and self._start() != self.greeting:
                raise ProtocolError("greets otherwise than before")
        except ProtocolError as error:
            self.stalls.append(case.id)
            message = f"started again, the program {self._abandon(error)}"
            return Trace([], Stop("crashed", message, ends_process=True))
        assert self._child is not None
        self._child.take_stderr()
        self._runs += 1
        conversation = Conversation(Script(terms, case), self._child, state_names)
        try:
            return conversation.run(str(self._runs))
        except ProtocolError as error:
            if isinstance(error, SilenceError | FloodError):
                self.stalls.append(case.id)
            stop = Stop("crashed", f"the program {self._abandon(error)}", ends_process=True)
            if isinstance(error, SilenceError):
                stop = replace(stop, kind="timed-out")
            return replace(conversation.trace, stop=stop)

    def _start(self) -> Greeting:
        try:
            self._child = Child(self._command, self._timeout)
        except OSError as error:
            program = self._command[0]
            is_here = isinstance(error, FileNotFoundError) and os.sep not in program
            hint = f" (write ./{program})" if is_here and os.path.isfile(program) else ""
            raise ProtocolError(f"cannot be started: {error.strerror}{hint}") from error
        self._child.send(FIRST_LINE, 0)
        return read_greeting(self._child)

    def _abandon(self, error: ProtocolError) -> str:
        """Ends the program, and says what became of it."""
        child, self._child = self._child, None
        if child is None:
            return str(error)
        child.kill()
        stderr = child.take_stderr()
        return f"{error};\nits standard error ends: {stderr}" if stderr else str(error)
