"""Where today's code keeps the ids that users cite. Unlike its neighbours, this file may change."""

from steplaw.cases.checks import checks_of
from steplaw.diagnosis.known import known_faults, listed
from steplaw.judging import symptoms
from steplaw.numbers.formats import FLOAT64
from steplaw.rules import BUILT_IN


def check_ids(rule):
    return {check.id for check in checks_of(BUILT_IN[rule])}


def finding_ids(name):
    rule = BUILT_IN[name]
    kinds = [each for each in vars(symptoms).values() if isinstance(each, symptoms.Kind)]
    named = [*kinds, *listed("needs", rule), *listed("sizes", rule), *known_faults(rule, FLOAT64)]
    return {each.id for each in named} | {"scalars", "listed-twice"}
