"""The examples in the docs and in the docstrings run, and the links lead somewhere."""

import doctest
import importlib
import re
import shlex
from pathlib import Path

import pytest

from steplaw.cli import main
from tests.pages.test_pages import prose, sections

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [*MANUAL, *sorted(ROOT.glob("spec/*.md"))]
NEEDS_A_PEER = re.compile(r">>> (import|from) (torch|jax|optax|keras|onnx|sklearn|pytorch_\w+)")
# A ```console block whose commands are all steplaw's. "..." in its output stands for any text.
TRANSCRIPT = re.compile(r"(?ms)^```console\n(.*?)^```")
TRANSCRIBED = ("README.md", "checking.md", "dialects.md", "own-rules.md")


def with_examples(paths):
    texts = {path: path.read_text("utf-8") for path in paths}
    return [
        pytest.param(path, id=path.name, marks=[pytest.mark.live] * bool(NEEDS_A_PEER.search(text)))
        for path, text in texts.items()
        if ">>> " in text
    ]


def require_peers(path):
    for _, peer in NEEDS_A_PEER.findall(path.read_text("utf-8")):
        pytest.importorskip(peer)


@pytest.mark.parametrize("page", with_examples(PAGES))
def test_the_python_on_a_page(page, monkeypatch):
    require_peers(page)
    monkeypatch.chdir(ROOT)
    result = doctest.testfile(str(page), False, optionflags=doctest.ELLIPSIS, encoding="utf-8")
    assert result.attempted
    assert not result.failed


@pytest.mark.parametrize("path", with_examples(sorted(ROOT.glob("reference/steplaw/**/*.py"))))
def test_the_python_in_a_docstring(path):
    require_peers(path)
    name = ".".join(path.relative_to(ROOT / "reference").with_suffix("").parts)
    module = importlib.import_module(name.removesuffix(".__init__"))
    result = doctest.testmod(module, optionflags=doctest.ELLIPSIS)
    assert result.attempted
    assert not result.failed


def transcripts():
    for page in (each for each in MANUAL if each.name in TRANSCRIBED):
        for block in TRANSCRIPT.findall(page.read_text("utf-8")):
            for entry in re.split(r"(?m)^\$ ", block)[1:]:
                command, _, output = entry.partition("\n")
                yield pytest.param(command, output, id=command)


@pytest.mark.slow
@pytest.mark.parametrize(("command", "output"), list(transcripts()))
def test_a_transcript(command, output, capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    main(shlex.split(command)[1:])
    shown = capsys.readouterr().out
    assert doctest.OutputChecker().check_output(output, shown, doctest.ELLIPSIS), shown


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in sections(target), link


def test_the_readme_lists_every_page():
    readme = MANUAL[0].read_text("utf-8")
    assert [page.name for page in MANUAL[1:] if f"(docs/{page.name})" not in readme] == []
