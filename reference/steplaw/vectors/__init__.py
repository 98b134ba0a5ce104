"""Test vectors: some of the oracle's cases, with what each step may give, as one JSON file."""

import json
from importlib.resources import files

import numpy as np

from steplaw.numbers.formats import Format
from steplaw.oracle.rule import CheckedRule
from steplaw.vectors.encoding import encoded
from steplaw.vectors.selection import Vector, catchable_faults, flagged

VECTORS_VERSION = 1


def schema_text() -> str:
    return files(__name__).joinpath("schema.json").read_text("utf-8")


@np.errstate(all="ignore")
def vectors_text(rule: CheckedRule, fmt: Format) -> str:
    return file_of(rule, fmt, flagged(rule, fmt))


def file_of(rule: CheckedRule, fmt: Format, vectors: list[tuple[Vector, list[str]]]) -> str:
    """A line for each fault and each vector, so that a diff of two files names what changed."""
    caught = {id for _, flags in vectors for id in flags}
    head = {
        "format": "steplaw-vectors",
        "version": VECTORS_VERSION,
        "rule": " ".join(rule.arguments),
        "dtype": fmt.name,
    }
    notes = {
        id: {"note": fault.text, "clause": rule.reference_to(fault.clause)}
        for id, (fault, *_) in catchable_faults(rule, fmt).items()
        if id in caught
    }
    faults = ",\n".join(f"{json.dumps(id)}: {json.dumps(note)}" for id, note in notes.items())
    body = ",\n".join(json.dumps(encoded(*each), separators=(",", ":")) for each in vectors)
    return f'{json.dumps(head)[:-1]},\n"faults": {{\n{faults}\n}},\n"vectors": [\n{body}\n]}}\n'
