"""Reads in this process, which saves a new one's imports."""

from steplaw.loading import loaded, name_of
from steplaw.rules.lookup import rule_named
from steplaw.tracing.showing import shown
from steplaw.tracing.subject import subject_of


def read(subject, against=None, choices=None, **keywords):
    with loaded(subject) as target:
        rule = against and rule_named(against, choices)
        return shown(subject_of(name_of(subject), target, keywords), rule, names_rule=True)
