"""Writes the table of docs/findings.md. With LIBRARY, it only prints that library's part.

Each report is kept in the cache, so an interrupted run resumes. Delete that folder after changing
steplaw. The exit status is 1 if a failure has no section on the page.
"""

import argparse
import os
import re
import sys
from pathlib import Path

from tools.findings.rows import LIBRARIES
from tools.findings.table import UNCONFIRMED, table

PAGE = Path(__file__).parents[2] / "docs" / "findings.md"


def main(arguments=None):
    os.environ.update(KERAS_BACKEND="jax", HF_HUB_OFFLINE="1")
    names = {library.packages[0]: library for library in reversed(LIBRARIES)}
    parser = argparse.ArgumentParser(prog="python -m tools.findings", description=__doc__)
    parser.add_argument("library", nargs="?", choices=names)
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/steplaw/findings")
    given = parser.parse_args(arguments)
    given.cache.mkdir(parents=True, exist_ok=True)
    chosen = [names[given.library]] if given.library else LIBRARIES
    tables = "\n\n".join(table(library, given.cache) for library in chosen)
    print(tables)
    if not given.library:
        between = r"(?s)(?<=<!-- table -->\n).*?(?=<!-- end -->)"
        PAGE.write_text(re.sub(between, lambda _: f"\n{tables}\n\n", PAGE.read_text()))
    return int(UNCONFIRMED in tables)


if __name__ == "__main__":
    sys.exit(main())
