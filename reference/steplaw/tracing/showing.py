"""Reads a formula, confirms it beside the real code, and sets it beside a rule's."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import product
from textwrap import wrap
from typing import TypeAlias

from steplaw.errors import CheckError, words_of
from steplaw.report.describe import as_text
from steplaw.rules import BUILT_IN
from steplaw.rules.options import Values
from steplaw.rules.rule import Rule
from steplaw.tracing import replay, writing
from steplaw.tracing.formula import RANKS, Formula
from steplaw.tracing.lines import listed
from steplaw.tracing.paths import UnreadableError
from steplaw.tracing.reading import formula_of
from steplaw.tracing.rule_machine import as_subject, values_for
from steplaw.tracing.shown import Shown, rule_in
from steplaw.tracing.subject import Subject
from steplaw.tracing.writing import under

Run: TypeAlias = tuple[replay.Trial, list[replay.Step]]

WIDTH = 100
_SCOPE = (
    "over the reals, where no operation is undefined or overflows, and for options that the code "
    "takes and that are not negative. That is for the path that one float32 parameter takes on a "
    "CPU. It says nothing about rounding, memory, layouts or missing gradients, nor about state "
    "that only a file or compiled code holds."
)


def shown(subject: Subject, against: Rule | None, names_rule: bool) -> Shown:
    formula = confirmed(subject)
    lines = [f"{as_text(subject.name)} computes:", *writing.page(formula), *_fixed(formula)]
    found = Shown("", writing.source(formula))
    if against:
        is_same, words = _compared(formula, against)
        return replace(found, text="\n".join(words), is_same=is_same)
    if names_rule and (name := _built_in(formula)):
        lines.append(f"Over the reals, this is the rule {name}.")
        found = replace(found, built_in=name)
    return replace(found, text="\n".join(lines))


def _fixed(formula: Formula) -> list[str]:
    """What is off, as most switches are, goes without saying unless it was given."""
    subject = formula.subject
    on = {k for k, x in subject.fixed.items() if isinstance(x, int | float | str | tuple) and x}
    fixed = {k: x for k, x in subject.fixed.items() if k in on or k in subject.given}
    return wrap(f"read with {listed(fixed)}", WIDTH, subsequent_indent="  ") if fixed else []


def confirmed(subject: Subject) -> Formula:
    try:
        formula = formula_of(subject)
    except UnreadableError:  # the plainer reason, if it has one, is that it does not run at all
        _recorded(Formula(subject), replay.Trial(subject.usual, [(3, 4)], [1]))
        raise
    try:
        runs = _runs(formula)
    except UnreadableError:  # on symbols, one number fits any shape that real tensors must have
        runs = _runs(formula := formula_of(subject, RANKS[1:]))
    ops = {each.op for each in formula.nodes()}
    if "total" not in ops or not replay.couples_parameters(formula, runs[0][0]):
        if problem := _disagreement(formula, runs):
            raise UnreadableError(problem)
        return formula
    joint = replace(formula, has_joint_totals=True)
    uses_shapes = len(formula.variants) > 1 or ops & {"size", "side", "sum", "transposed", "matmul"}
    if problem := "it also uses each one's shape" if uses_shapes else _disagreement(joint, runs):
        how = "a rule can say that only if all its sums are over all parameters"
        raise UnreadableError(f"its parameters affect each other, and {how}; but {problem}")
    return joint


def _runs(formula: Formula) -> list[Run]:
    if not (trials := list(replay.trials(formula))):
        raise UnreadableError("it refuses all the options that steplaw would replay it with")
    return [(trial, _recorded(formula, trial)) for trial in trials]


def _recorded(formula: Formula, trial: replay.Trial) -> list[replay.Step]:
    try:
        return replay.recorded(formula, trial)
    except Exception as error:
        shapes = " and ".join(str(list(each)) for each in trial.shapes)
        how = f"built on a list of real tensors of {shapes}, and stepped with gradients alone"
        raise UnreadableError(f"{how}, it raises {words_of(error)}") from error


def _disagreement(formula: Formula, runs: list[Run]) -> str | None:
    rule, finest = rule_in(writing.source(formula)), 1.0
    for trial, steps in runs:
        witness, resolution = replay.judged(rule, steps)
        if witness:
            words = "; ".join(replay.words_for(trial, witness, "the formula"))
            return f"the real code does not follow the formula that its symbols gave: {words}"
        finest = min(finest, resolution)
    return None if finest < 1 else "the error bound of its formula is too wide to confirm it"


def _values(rule: Rule, formula: Formula, options: Values) -> Values:
    subject = formula.subject
    return values_for(rule, subject.fixed | subject.keywords(options.__getitem__))


def _can_compare(rule: Rule, formula: Formula) -> bool:
    if rule.setting_keywords or rule.takes_two_gradients:
        return False
    with suppress(ValueError, TypeError, KeyError):
        values = _values(rule, formula, formula.subject.usual)
        return all(isinstance(values.get(o.name), int | float) for o in rule.options)
    return False


def _witness(formula: Formula, rule: Rule, trial: replay.Trial) -> replay.Witness | None:
    shapes = [each for each in trial.shapes if not rule.ranks or len(each) in rule.ranks]
    if not shapes:
        return None
    steps = _recorded(formula, trial._replace(shapes=shapes))
    return replay.judged(rule, steps, partial(_values, rule, formula))[0]


def _built_in(formula: Formula) -> str | None:
    trial = next(replay.trials(formula))
    steps = _recorded(formula, trial := trial._replace(counts=[1, 2, 3]))
    for rule in BUILT_IN.values():
        if rule.ranks or not _can_compare(rule, formula):
            continue
        witness, _ = replay.judged(rule, steps, partial(_values, rule, formula))
        if not witness and _is_same(formula, _formula_of_rule(rule, formula)):
            return rule.name
    return None


def _formula_of_rule(rule: Rule, like: Formula) -> Formula | None:
    with suppress(UnreadableError):
        found = formula_of(as_subject(rule, like.subject), like.ranks)
        if found.subject.given == like.subject.given and not rule.uses.joint_totals:
            return found
    return None


def _is_same(yours: Formula, rules: Formula | None) -> bool:
    if not (rules and find_spec("sympy")):
        return False
    from steplaw.tracing.algebra import are_same

    return are_same(yours, rules)


def _settings(formula: Formula, rule: Rule) -> Iterator[Formula]:
    """Options that the rule lacks stay at their defaults. The rule's flags are tried both ways."""
    subject = formula.subject
    spellings = rule.spelled_for(subject.kind.defaults, subject.kind.defaults.get("betas"))
    spelled = {each.keyword for each in spellings}
    foreign = [x for k, names in subject.spelled.items() if k not in spelled for x in names]
    subject = subject.with_numbers_for(foreign)
    left_open = spelled - subject.given.keys()
    flags = {k: x for k, x in subject.fixed.items() if k in left_open and isinstance(x, bool)}
    for values in product(*([x, not x] for x in flags.values())):
        given = {**subject.given, **dict(zip(flags, values, strict=True))}
        is_as_read = values == tuple(flags.values()) and not foreign
        yield formula if is_as_read else confirmed(replace(subject, given=given))


def _compared(formula: Formula, rule: Rule) -> tuple[bool | None, list[str]]:
    if not _can_compare(rule, formula):
        raise CheckError(f"it does not take the options or the gradients of {rule.name}")
    name, is_shown, flags = " ".join(rule.arguments), True, dict[str, set[object]]()
    for yours in _settings(formula, rule):
        rules = _formula_of_rule(rule, yours)
        if words := _difference(yours, rules, rule):
            return False, [f"DIFFERENT from {name}", *words]
        is_shown = is_shown and _is_same(yours, rules)
        for keyword, value in yours.subject.fixed.items():
            flags.setdefault(keyword, set()).add(repr(value))
    fixed = {k: x for k, x in yours.subject.fixed.items() if len(flags[k]) == 1}
    scope = wrap(f"It was read with {listed(fixed)}.", WIDTH) if fixed else []
    if formula.ranks != list(RANKS):
        scope.append(f"It was read only for parameters with {formula.ranks} dimensions.")
    if kept := ", ".join(sorted(yours.kept_options)):
        scope.append(f"It keeps using the first value of {kept}, which must therefore not change.")
    if not formula.subject.kind.is_python:
        scope.append("JAX traced it, so a branch on a size or a type may be unseen.")
    if rule.count != "own":
        scope.append("A shared count shows only beside a missing gradient, and was not compared.")
    if is_shown:
        return True, [f"THE SAME as {name}", *wrap(f"Algebra shows it, {_SCOPE}", WIDTH), *scope]
    why = "algebra does not show them to be the same"
    if not find_spec("sympy"):
        why = 'the algebra needs SymPy: pip install "steplaw[algebra]"'
    agreement = f"They agree on each input that was tried, but {why}."
    return None, [f"CANNOT TELL from {name}", agreement]


def _difference(yours: Formula, rules: Formula | None, rule: Rule) -> list[str]:
    """A jump of the count may make state that no run has, so a nearer jump must be right."""
    for trial in replay.trials(yours, [rules] if rules else []):
        if not (witness := _witness(yours, rule, trial)):
            continue
        control = trial._replace(counts=[1, replay.LONGEST_RUN])
        if witness.step.t > replay.LONGEST_RUN and _witness(yours, rule, control):
            continue
        lines = under("yours:", writing.page(yours))
        lines += under("the rule's:", writing.page(rules)) if rules else []
        lines += under("on the real code:", replay.words_for(trial, witness, "the rule"))
        return [*lines, *_fixed(yours)]
    return []
