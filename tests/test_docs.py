"""The spec and the docs say what the code does."""

import ast
import re
import shlex
import shutil
from pathlib import Path

import pytest

import bundlefmt
import needs
import surface
from support import cli

SOURCES = sorted((needs.ROOT / "bundlefmt").rglob("*.py"))
PAGES = sorted(
    page
    for glob in ("*.md", "docs/**/*.md", "spec/*.md", "vectors/*.md")
    for page in needs.ROOT.glob(glob)
)
MAKERS = {
    "passed",
    "failed",
    "not_checked",
    "Finding",
    "Note",
    "Damage",
    "Reason",
    "one_note",
    "_fault",
}


def test_the_spec_lists_every_code_and_no_other():
    nodes = [node for file in SOURCES for node in ast.walk(ast.parse(file.read_text("utf-8")))]
    texts = {node.value for node in nodes if isinstance(node, ast.Constant)}
    made = {
        str(call.args[0].value)
        for call in nodes
        if isinstance(call, ast.Call) and call.args and isinstance(call.args[0], ast.Constant)
        if ast.unparse(call.func).rpartition(".")[2] in MAKERS
    }
    assert {code for code in made if re.fullmatch(surface.CODE, code)} - surface.codes() == set()
    assert surface.codes() - texts == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(needs.ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_library_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (needs.ROOT / "docs" / "library.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    assert (tmp_path / "again.bundle").read_bytes() == (tmp_path / "run.bundle").read_bytes()


def test_the_auditors_guide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bundlefmt.pack(shutil.copytree(needs.ROOT / "docs" / "examples" / "run", "run"), "run.bundle")
    assert cli("keygen", "-o", "key").exit == cli("sign", "run.bundle", "--key", "key").exit == 0
    page = (needs.ROOT / "docs" / "auditing.md").read_text("utf-8")
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    for line in re.findall("^bundlefmt (.*)", script, re.MULTILINE):
        assert cli(*shlex.split(line, comments=True)).exit == 0, line
    assert Path("again.bundle").read_bytes() == Path("whole.bundle").read_bytes()


def test_the_public_surface_is_what_was_pinned():
    assert surface.text() == (needs.ROOT / "tests" / "surface.txt").read_text("utf-8")
