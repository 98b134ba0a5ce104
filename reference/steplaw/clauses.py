"""The pages of the specification, for those who have only the installed package."""

import re
from pathlib import Path

from steplaw.errors import CheckError
from steplaw.rules import BUILT_IN

_PACKAGE = Path(__file__).parent
# A wheel carries the pages; in a checkout they are two levels up.
PAGES = _PACKAGE / "pages" if (_PACKAGE / "pages").is_dir() else _PACKAGE.parents[1] / "spec"

_HEADING = re.compile(r"^(#+) ([^\n]+)|^```.*?^```", re.MULTILINE | re.DOTALL)


def text_of(reference: str) -> str:
    """Takes "spec/sgd.md#first-step", "sgd#first-step" or "sgd"."""
    page, _, anchor = reference.partition("#")
    pages = {path.stem: path for path in sorted(PAGES.glob("*.md"))}
    name = page.removeprefix("spec/").removesuffix(".md")
    name = BUILT_IN[name].page if name in BUILT_IN else name
    if name not in pages:
        raise CheckError(f"there is no page {name!r}; the pages are {', '.join(pages)}")
    text = re.sub(r"<!--.*?-->\n?", "", pages[name].read_text("utf-8"), flags=re.DOTALL)
    if not anchor:
        return text
    headings = [match for match in _HEADING.finditer(text) if match[1]]
    anchors = [re.sub(r"[^\w -]", "", match[2].lower()).replace(" ", "-") for match in headings]
    if anchor not in anchors:
        raise CheckError(f"{name} has no clause {anchor!r}; it has {', '.join(anchors[1:])}")
    first, *later = headings[anchors.index(anchor) :]
    end = next((each.start() for each in later if len(each[1]) <= len(first[1])), len(text))
    return text[first.start() : end].rstrip() + "\n"
