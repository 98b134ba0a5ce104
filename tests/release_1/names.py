"""Where today's code keeps the ids that users cite. Unlike its neighbours, this file may change."""

from steplaw.catalog import RULES
from steplaw.numbers.formats import FLOAT64
from steplaw.oracle.diagnosis import diagnose, traits
from steplaw.oracle.diagnosis.faults import known_faults
from steplaw.oracle.judging import symptoms


def check_ids(rule):
    return {check.id for check in RULES[rule].checks}


def finding_ids(rule):
    kinds = [each for each in vars(symptoms).values() if isinstance(each, symptoms.Kind)]
    named = [*kinds, *traits.CAUSES.values(), diagnose.SKIPPED, *known_faults(RULES[rule], FLOAT64)]
    return {each.id for each in named} | {"scalars", "listed-twice"}
