"""A subject that has run elsewhere: the cases that it was given, and the results it printed."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path

from steplaw.cases.case import Case, Configure, Trace
from steplaw.cases.plan import Plan
from steplaw.errors import CheckError
from steplaw.protocol.answers import Conversation, OtherCaseError
from steplaw.protocol.files import LineFile, open_lines
from steplaw.protocol.greeting import FEATURES, HEAD, Greeting, read_greeting
from steplaw.protocol.requests import Script
from steplaw.protocol.stored import Head, TaggedCase, read_cases, read_head, write_cases
from steplaw.protocol.words import Line, ProtocolError
from steplaw.rules.rule import Rule
from steplaw.running.subject import Subject, fit
from steplaw.subjects.program import agree, lack_of


def greeting_in(path: Path) -> Greeting:
    """From anything that a program has printed: with no input, it prints nothing else."""
    with open_lines(path) as file:
        return _greeting(file)


def cases_text(
    plan: Plan, greeting: Greeting | None, keywords: Mapping[str, object]
) -> Iterator[str]:
    """The file of cases, in pieces. With no greeting, for a program that offers everything."""
    rule = plan.rule
    options = tuple(option.name for option in rule.options)
    formats = tuple(sorted(each.name for each in plan.all_formats))
    features = FEATURES if len(formats) == 1 else (*FEATURES, "mixed")
    greeting = greeting or Greeting(
        formats, options, options, tuple(keywords), features, (rule.name,)
    )
    _require_format(plan, "the program", greeting)
    offer, terms = agree(rule, "the program", greeting, keywords)
    cases = filter(None, (fit(rule, case, offer) for case in plan.cases()))
    first = next(cases, None)
    if first is None:
        raise CheckError(f"no case that the program can take matches {plan.only!r}")
    return write_cases(Head(plan, greeting, keywords), terms, chain([first], cases))


class RecordedSubject(Subject):
    """It reads both files as `cases()` is taken, and can run only the case just given."""

    takes_new_cases = False
    may_lose_lines = True

    def __init__(
        self, cases: LineFile, results: LineFile, name: str, own_rule: Rule | None = None
    ) -> None:
        self.name, self._cases, self._results = name, cases, results
        self.head = head = read_head(cases, own_rule)
        self.plan, rule = head.plan, head.plan.rule
        greeting = _greeting(results)
        _require_format(self.plan, name, greeting)
        expected, self._terms = agree(rule, str(cases.path), head.greeting, head.keywords)
        offer, terms = agree(rule, name, greeting, head.keywords)
        for option, own in terms.names.items():
            if self._terms.names.get(option, own) != own:
                raise self._misfit(f"calls {option} {own}")
        self.offer = replace(
            offer,
            options=offer.options & expected.options,
            changeable=offer.changeable & expected.changeable,
            saves=offer.saves and expected.saves,
            takes_sparse=offer.takes_sparse and expected.takes_sparse,
            scaling=offer.scaling & expected.scaling,
            group_options=expected.group_options and offer.group_options,
        )
        self._traces: dict[str, Trace] = {}

    def cases(self) -> Iterator[Case]:
        """Those that a live check would give the program. Raises `CheckError` for bad files."""
        for runs in read_cases(self._cases, self.head, self._terms):
            case = runs[0].case
            fitted = fit(self.plan.rule, case, self.offer)
            if fitted and (unoffered := _differences(case, fitted)):
                raise self._misfit(f"does not offer what {case.id} does with {unoffered[0]}")
            self._traces = {run.case.id: self._read(run) for run in runs}
            if fitted:
                yield case
        self._require_nothing_more()

    def run(self, case: Case) -> Trace:
        return self._traces[case.id]

    def _read(self, run: TaggedCase) -> Trace:
        results, id = self._results, run.case.id
        state_names = self.plan.rule.state if self.offer.shows_state else ()
        try:
            return Conversation(Script(self._terms, run.case), results, state_names).run(run.tag)
        except ProtocolError as error:
            if results.is_at_end:
                why = "the program crashed or hung there, or the file was cut short"
                raise CheckError(f"{results.path} is truncated in {id}: {why}") from error
            if isinstance(error, OtherCaseError):
                raise self._of_other_cases(f"it does not answer {id}") from error
            raise CheckError(f"{results.place}, in {id}: the program {error}") from error

    def _require_nothing_more(self) -> None:
        """Log lines may follow the last case."""
        try:
            for text in self._results:
                if HEAD.search(text):
                    raise CheckError(f"{self._results.place}: a second run begins; keep only one")
                if Line(text).verb == "begin":
                    raise self._of_other_cases("it answers more")
        except ProtocolError as error:
            raise CheckError(f"{self._results.place}: the file {error}") from error

    def _of_other_cases(self, why: str) -> CheckError:
        made = f"the results were made for other cases than {self._cases.path}"
        return CheckError(f"{self._results.place}: {made}: {why}")

    def _misfit(self, why: str) -> CheckError:
        again = f"`steplaw cases {' '.join(self.plan.rule.arguments)} --offer {self._results.path}`"
        made = f"{self._cases.path} was made for another offer"
        return CheckError(f"{made}: the program {why}; make the cases again with {again}")


def _greeting(file: LineFile) -> Greeting:
    try:
        return read_greeting(file)
    except ProtocolError as error:
        why = f"the output {error}"
        if file.is_at_end:
            why = f"it is truncated, or not a program's output: {why}"
        raise CheckError(f"{file.place}: {why}") from error


def _require_format(plan: Plan, name: str, greeting: Greeting) -> None:
    if plan.fmt.name not in greeting.formats:
        formats = ", ".join(greeting.formats)
        raise CheckError(f"{name} offers {formats}, and the cases are in {plan.fmt.name} (--dtype)")
    if lack := lack_of(greeting, plan.all_formats):
        raise CheckError(f"{name} {lack}")


def _differences(case: Case, fitted: Case) -> list[str]:
    """The options that fitting has set otherwise, or has kept from changing."""
    names = [n for n, value in case.options.items() if fitted.options[n] not in (value,)]
    for before, after in zip(case.operations, fitted.operations, strict=True):
        if isinstance(before, Configure) and isinstance(after, Configure):
            names += sorted(before.changes.keys() - after.changes.keys())
    return names
