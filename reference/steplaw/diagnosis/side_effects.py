"""Tells symptoms that stand for themselves from those that merely follow from something else."""

import math
from dataclasses import replace
from itertools import groupby

import numpy as np

from steplaw.cases.builder import Builder
from steplaw.cases.case import Case, LaidOut
from steplaw.cases.checks import check_of
from steplaw.cases.formats import under
from steplaw.cases.narrowing import within
from steplaw.cases.ranks import reshaped_for
from steplaw.diagnosis.traits import traits_of
from steplaw.judging import symptoms as kinds
from steplaw.judging.moments import same_bits
from steplaw.judging.symptoms import FailedRun
from steplaw.rules.rule import Rule
from steplaw.running.subject import Subject, run_once

EQUAL_CELLS = 1024
MOST_SEAMS = 16  # between the vector loops, tails and threads of a kernel, which may round apart


def without_side_effects(
    rule: Rule, symptoms: list[FailedRun]
) -> tuple[list[FailedRun], list[list[FailedRun]]]:
    """Those to diagnose, and for each check whose failures are only notes, its failures."""
    failures = [each for each in symptoms if not each.symptom.kind.is_note]
    advisory = [each for each in failures if check_of(rule, each.case).advice]
    others = [each for each in symptoms if each not in advisory]
    if any(each.symptom.kind is kinds.OVERWRITTEN for each in others):
        # Writing to a broadcast gradient goes wrong in many ways, and all have that one cause.
        others = [each for each in others if not _broadcasts(each.case)] or others
        advisory = [each for each in advisory if each.symptom.kind is not kinds.OVERWRITTEN]
    wrong = [each.case for each in others if each.symptom.kind in kinds.VALUE_KINDS]
    if any("layout" not in traits_of(rule, case).marks for case in wrong):
        checks = {case.check for case in wrong}
        advisory = []
        others = [each for each in others if not _follows(each, checks)]
    if not all(case.overwrites for case in wrong):  # a legal master copy can then not be told
        others = [each for each in others if not _may_undo_writes(each)]
    if any(
        "resume" in traits_of(rule, x.case).marks and not x.symptom.kind.is_note for x in others
    ):
        advisory = [x for x in advisory if "resume" not in traits_of(rule, x.case).marks]
    if wrong and all("resume" in traits_of(rule, case).marks for case in wrong):
        others = [each for each in others if each.symptom.kind is not kinds.RESUME_DIFFERS]
    return others, [list(group) for _, group in groupby(advisory, lambda each: each.case.check)]


def _follows(run: FailedRun, wrong_checks: set[str]) -> bool:
    kind = run.symptom.kind
    return kind.follows_wrong_values and (kind.is_note or run.case.check in wrong_checks)


def _may_undo_writes(run: FailedRun) -> bool:
    case, symptom = run.case, run.symptom
    may_have_master = case.precision.allows_master(case.format_of(symptom.parameter))
    return case.overwrites and may_have_master and symptom.kind in kinds.VALUE_KINDS


def _broadcasts(case: Case) -> bool:
    return any(grad.layout == "broadcast" for grad in case.gradients())


def rounds_at_random(rule: Rule, subject: Subject, like: Case) -> bool:
    """Whether equal cells come out unlike each other. A seeded generator need not be saved."""
    if like.setting or not subject.takes_new_cases:
        return False
    fmt = min(map(like.format_of, range(len(like.params))), key=lambda each: each.precision)
    b = Builder(rule, fmt, 0, "")
    steps = b.steps([(1,)], 6, b.normal)
    one_cell = Case(like.options, (LaidOut(b.normal((1,), -4)),), tuple(steps), like.id)
    domain = replace(like.domain, cells=math.lcm(EQUAL_CELLS, like.domain.cells))
    if (case := within(rule, domain, reshaped_for(rule, one_cell, False))) is None:
        return False
    frames = run_once(subject, under(like.precision, case)).trace.frames
    seams = (np.sum(~same_bits(f.params[0].flat[1:], f.params[0].flat[:-1])) for f in frames)
    return any(count > MOST_SEAMS for count in seams)
