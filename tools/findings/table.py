"""Runs the checks, one cached report for each cell, and writes them as Markdown."""

import json
import re
import sys
from importlib import metadata

import steplaw
from tools.findings.confirmed import sections_for
from tools.findings.rows import TFJS

UNCONFIRMED = "**unconfirmed**"


def version(package):
    if package.startswith("@"):
        return json.loads((TFJS / "node_modules" / package / "package.json").read_text())["version"]
    return metadata.version(package)


def versions(library):
    return ", ".join(f"{package} {version(package)}" for package in library.packages)


def report(library, row, dtype, cache):
    name = f"{row.name(dtype)} {versions(library)}"
    path = cache / (re.sub(r"[^\w.=]+", "-", name) + ".json")
    if not path.exists():
        print(name, file=sys.stderr)
        how = {"keywords": row.keywords, "precision": row.precision, "quick": True}
        how |= {"choices": row.choices, "without": row.without}
        made = steplaw.check(row.rule, row.target, dtype=dtype, **how)
        partial = path.with_suffix(".partial")
        partial.write_text(made.to_json())
        partial.replace(path)
    return json.loads(path.read_text())


def verdict(cell, report):
    failures = [each for each in report["findings"] if each["severity"] == "failure"]
    if not failures:
        profiles = report["profiles"] if report["dtype"] == "float32" else []
        return ", ".join(["pass", *(f"`{profile}`" for profile in profiles)])
    links = []
    for failure in failures:
        sections = sections_for(cell, failure)
        links += [each.link for each in sections] or [f"{UNCONFIRMED} `{failure['id']}`"]
    return "<br>".join(dict.fromkeys(links))


def table(library, cache):
    rows = [["rule", "subject", *library.formats], ["---"] * (2 + len(library.formats))]
    for row in library.rows:
        cells = (verdict(row.name(f), report(library, row, f, cache)) for f in library.formats)
        rows.append([f"`{row.dialect}`", f"`{row.label}`", *cells])
    lines = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([f"### {library.name}\n", f"{versions(library)}.\n", *lines])
