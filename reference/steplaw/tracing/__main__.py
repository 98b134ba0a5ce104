"""The process that reads a formula. It answers with a `Shown`, or with the reason against one."""

import os
import pickle
import sys
from dataclasses import replace

from steplaw.errors import CheckError, words_of
from steplaw.loading import loaded
from steplaw.rules.lookup import rule_named
from steplaw.tracing.showing import shown
from steplaw.tracing.shown import Shown
from steplaw.tracing.subject import subject_of


def answer(request: bytes) -> Shown | str:
    try:
        name, subject, keywords, defaults, rule, names_rule = pickle.loads(request)
        against = rule_named(*rule) if isinstance(rule, tuple) else rule
        with loaded(subject) as target:
            found = subject_of(name, target, keywords)
            kind = found.kind._replace(defaults={**found.kind.defaults, **defaults})
            return shown(replace(found, kind=kind), against, names_rule)
    except CheckError as error:
        return str(error)
    except Exception as error:
        return f"steplaw itself failed on it, with {words_of(error)}"


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "wb") as output:
        os.dup2(2, 1)  # the user's code may print
        pickle.dump(answer(sys.stdin.buffer.read()), output)
