"""`python -m tools.site [FOLDER]`. A warning is an error."""

import re
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from sphinx.cmd.build import build_main

from steplaw.rules import BUILT_IN
from tools.site import reference
from tools.site.mathematics import typeset

ROOT = Path(__file__).parents[2]
COMMON_PAGES = ["README", "common", "conformance", "precision", "frameworks", "sgd-dialects"]
RULE_PAGES = sorted({f"spec/{rule.page}" for rule in BUILT_IN.values()})
NAVIGATION = {
    "Check your code": "walkthrough checking functions libraries programs dialects pytest",
    "Use any optimizer as a rule": "show own-rules",
    "Watch a training run": "audit",
    "Use the reference": "library fast regression checkpoints upstream-models",
    "Read the specs": " ".join([*(f"spec/{name}" for name in COMMON_PAGES), *RULE_PAGES]),
    "Look something up": "./commands ./api glossary protocol vectors ./CHANGELOG",
    "Judge steplaw": "primer trust findings benchmarks",
    "Work on steplaw": "architecture contributing",
}
CODE = re.compile(r"(?ms)^```.*?^```")
LINK = re.compile(r"\]\((?!https:|#)([^)#]+)")


def navigation():
    for caption, names in NAVIGATION.items():
        pages = (x.removeprefix("./") if "/" in x else f"docs/{x}" for x in names.split())
        yield "\n".join(["```{toctree}", ":hidden:", f":caption: {caption}", "", *pages, "```"])


def stage(folder):
    """The pages, and each file that they link to, which the site then offers for download."""
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("spec/*.md")]
    for page in pages:
        text = page.read_text("utf-8")
        for linked in {(page.parent / x).resolve() for x in LINK.findall(CODE.sub("", text))} - {
            *pages
        }:
            (copy := folder / linked.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(linked, copy)
        (copy := folder / page.relative_to(ROOT)).parent.mkdir(exist_ok=True)
        copy.write_text(typeset(text), "utf-8")
    front = (folder / "README.md").rename(folder / "index.md")
    front.write_text("\n\n".join([front.read_text("utf-8"), *navigation()]), "utf-8")
    (folder / "api.rst").write_text(reference.of_the_api(), "utf-8")
    (folder / "commands.md").write_text(reference.of_the_commands(), "utf-8")


def main(site=ROOT / "build/site"):
    with TemporaryDirectory() as folder:
        stage(source := Path(folder, "source"))
        how = ["-q", "-W", "-c", Path(__file__).parent, "-d", Path(folder, "cache")]
        return build_main([*map(str, [*how, source, site])])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
