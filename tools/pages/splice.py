"""Fills the text between `<!-- splice CALL -->` and `<!-- end -->` with what CALL returns.

CALL is one line of Python. It may use the methods of `RuleParts`, bound to the rule that the page
is named after, and the public names of `common`, `derivations` and `overviews`.
"""

import re

from tests.reference.running import Sparse
from tools.pages import common, derivations, overviews
from tools.pages.parts import RuleParts

PAGES = [*sorted(overviews.SPEC.glob("*.md")), overviews.SPEC.parent / "docs/trust.md"]
SPLICE = re.compile(r"^(<!-- splice (.+?) -->)\n(?s:.*?)^<!-- end -->", re.MULTILINE)


def spliced(page):
    parts = RuleParts(page.stem)
    names = vars(common) | vars(derivations) | vars(overviews) | {"Sparse": Sparse}
    names |= {name: getattr(parts, name) for name in vars(RuleParts) if not name.startswith("_")}
    return SPLICE.sub(
        lambda found: f"{found[1]}\n\n{eval(found[2], names)}\n\n<!-- end -->",
        page.read_text("utf-8"),
    )
