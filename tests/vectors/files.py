import json
from functools import cache
from pathlib import Path

import numpy as np
from jsonschema import Draft202012Validator

from steplaw.cases.plan import Plan
from steplaw.numbers.formats import FORMATS
from steplaw.rules import BUILT_IN
from steplaw.vectors import file_of, schema_text, vectors_text
from steplaw.vectors.selection import candidates

VALIDATOR = Draft202012Validator(json.loads(schema_text()))
VERSION_1 = json.loads(Path(__file__).with_name("version-1.json").read_text())


@cache
def written(rule, dtype="float32"):
    return json.loads(vectors_text(Plan(BUILT_IN[rule], FORMATS[dtype])))


@np.errstate(all="ignore")
def every_candidate(rule, dtype, **contract):
    """More vectors than a file holds, without the flags, which take most of the time."""
    plan = Plan(BUILT_IN[rule], FORMATS[dtype], **contract)
    vectors, _ = candidates(plan)
    return json.loads(file_of(plan, [(each, []) for each in vectors]))
