"""Test vectors: some of the oracle's cases, with what each step may give, as one JSON file."""

import json
from importlib.resources import files

import numpy as np

from steplaw.cases.plan import Plan
from steplaw.vectors.encoding import encoded
from steplaw.vectors.selection import Vector, catchable_faults, flagged

PLAIN_VERSION, VERSION_WITH_CONTRACTS = 1, 2  # a file has the oldest that can express it


def schema_text() -> str:
    return files(__name__).joinpath("schema.json").read_text("utf-8")


@np.errstate(all="ignore")
def vectors_text(plan: Plan) -> str:
    return file_of(plan, flagged(plan))


def file_of(plan: Plan, vectors: list[tuple[Vector, list[str]]]) -> str:
    """A line for each fault and each vector, so that a diff of two files names what changed."""
    rule, has_contract = plan.rule, bool(plan.precision or plan.mix)
    caught = {id for _, flags in vectors for id in flags}
    head = {
        "format": "steplaw-vectors",
        "version": VERSION_WITH_CONTRACTS if has_contract else PLAIN_VERSION,
        "rule": " ".join(rule.arguments),
        "dtype": plan.fmt.name,
        **({"precision": plan.precision.words} if has_contract else {}),
    }
    notes = {
        id: {"note": fault.text, "clause": rule.reference_to(fault.clause)}
        for id, (fault, *_) in catchable_faults(plan).items()
        if id in caught
    }
    faults = ",\n".join(f"{json.dumps(id)}: {json.dumps(note)}" for id, note in notes.items())
    body = ",\n".join(json.dumps(encoded(*each), separators=(",", ":")) for each in vectors)
    return f'{json.dumps(head)[:-1]},\n"faults": {{\n{faults}\n}},\n"vectors": [\n{body}\n]}}\n'
