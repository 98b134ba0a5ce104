"""Where today's code keeps the ids that users cite. Unlike its neighbours, this file may change."""

from steplaw.catalog import RULES
from steplaw.numbers.formats import FLOAT64
from steplaw.oracle import diagnose, symptoms, traits
from steplaw.oracle.faults import known_faults


def check_ids(rule):
    return {check.id for check in RULES[rule].checks}


def finding_ids(rule):
    kinds = [each for each in vars(symptoms).values() if isinstance(each, symptoms.Kind)]
    named = [*kinds, *traits.CAUSES.values(), diagnose.SKIPPED, *known_faults(RULES[rule], FLOAT64)]
    return {each.id for each in named} | {"scalars", "listed-twice"}
