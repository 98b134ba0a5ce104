"""The examples in the docs and in the docstrings run, and the links lead somewhere.

A block's language says how it is tested:

- `pycon` is a doctest.
- `console` is run, and must print what it shows. "..." stands for any text. The blocks of a page
  make one session, in a folder that holds a copy of docs/examples.
- `diff` is an edit that the reader makes to an example during that session.
- `sh` lists commands without output. Those of steplaw must name real commands and flags.
- Any other block is an excerpt from a file in docs/examples, or is named in `ELSEWHERE`.
"""

import doctest
import importlib
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from steplaw.cli import main
from tests.pages.test_pages import prose, sections
from tools import primer_figure

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [*MANUAL, *sorted(ROOT.glob("spec/*.md"))]
NEEDS_A_PEER = re.compile(r">>> (import|from) (torch|jax|optax|keras|onnx|sklearn|pytorch_\w+)")
EXAMPLES = Path("docs/examples")
FINDINGS = sorted((ROOT / EXAMPLES).glob("findings/*.txt"))
# For a page and a language, what stands behind those blocks.
ELSEWHERE = {
    ("audit.md", "python"): "tests/live/test_audit.py",
    ("audit.md", "text"): "tests/live/test_audit.py",
    ("checking.md", "python"): "not an example: an outline of the methods",
    ("programs.md", "c"): "tests/protocol/test_c_kernels.py",
    ("programs.md", "console"): "tests/protocol/test_c_kernels.py",
    ("protocol.md", "text"): "tests/protocol/test_parsers.py",
}

every_page = pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)


def blocks(page):
    """The language and the text of each block that this file has to test."""
    found = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text("utf-8"))
    return [(language, text) for language, text in found if (page.name, language) not in ELSEWHERE]


def examples_that_hold(text, root):
    files = (each for each in (root / EXAMPLES).rglob("*") if each.is_file())
    return [each for each in files if text.encode() in each.read_bytes()]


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


@pytest.mark.live
@pytest.mark.parametrize("script", FINDINGS, ids=lambda script: script.name)
def test_the_script_of_a_finding(script, monkeypatch):
    pytest.importorskip("pytorch_optimizer")
    test_the_python_on_a_page(script, monkeypatch)


@pytest.mark.parametrize("path", with_examples(sorted(ROOT.glob("reference/steplaw/**/*.py"))))
def test_the_python_in_a_docstring(path):
    require_peers(path)
    name = ".".join(path.relative_to(ROOT / "reference").with_suffix("").parts)
    module = importlib.import_module(name.removesuffix(".__init__"))
    result = doctest.testmod(module, optionflags=doctest.ELLIPSIS)
    assert result.attempted
    assert not result.failed


def with_sessions():
    for page in MANUAL:
        if "console" in dict(blocks(page)):
            yield pytest.param(page, id=page.name, marks=pytest.mark.slow)


def run(command, capsys, monkeypatch):
    """The exit status, the output and the errors. steplaw runs in this process, to start sooner."""
    program, *words = shlex.split(command)
    if program == "cd":
        monkeypatch.chdir(*words)
        return 0, "", ""
    if program == "steplaw" and not {"<", ">", "|"} & set(words):
        return main(words), *capsys.readouterr()
    if program == "node" and not shutil.which("node"):
        pytest.skip("needs node")
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


def edit(diff, root):
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
    [file] = examples_that_hold(old, root)
    file.write_text(file.read_text("utf-8").replace(old, new), "utf-8")


@pytest.mark.parametrize("page", list(with_sessions()))
def test_the_session_on_a_page(page, tmp_path, capsys, monkeypatch):
    caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / EXAMPLES, tmp_path / EXAMPLES, ignore=caches)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    for language, text in blocks(page):
        if language == "diff":
            edit(text, tmp_path)
        if language != "console":
            continue
        for entry in re.split(r"(?m)^\$ ", text)[1:]:
            command, _, shown = entry.partition("\n")
            status, printed, errors = run(command, capsys, monkeypatch)
            seen = f"$ {command}\n{printed}{errors}"
            assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), seen
            assert status == bool(re.search("FAIL|DOES NOT CONFORM", shown)), seen


@pytest.mark.slow
@every_page
def test_listed_commands_have_real_flags(page, capsys):
    listed = "".join(text for language, text in blocks(page) if language == "sh")
    for command in re.findall(r"(?m)^steplaw (.*)", listed):
        first, *rest = shlex.split(command, comments=True)
        assert main([first, "--help", *rest]) == 0, capsys.readouterr().err


@every_page
def test_any_other_block_is_an_excerpt_from_an_example(page):
    for language, text in blocks(page):
        if language not in ("pycon", "console", "diff", "sh"):
            assert examples_that_hold(text, ROOT), f"no test runs this block:\n{text}"


def test_the_primers_picture_is_current():
    drawn = primer_figure.PATH.read_text("utf-8")
    assert drawn == primer_figure.drawing(), "run `python -m tools.primer_figure`"


def test_the_primer_works_out_the_oracles_bound():
    names = {}
    for example in doctest.DocTestParser().get_examples((ROOT / "docs/primer.md").read_text()):
        exec(example.source, names)
    cases = [names["small"], names["cancelling"]]
    assert cases == [primer_figure.SMALL, primer_figure.CANCELLING]
    for case in cases:
        assert f"{names['bound'](**case):.5e}" == f"{primer_figure.oracles_bound(**case):.5e}"


@every_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in sections(target), link


def test_the_readme_lists_every_page():
    readme = MANUAL[0].read_text("utf-8")
    assert [page.name for page in MANUAL[1:] if f"(docs/{page.name})" not in readme] == []
