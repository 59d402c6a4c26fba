"""Runs the snippets in the docs. Those in Rust are the engine's doctests."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import FIXTURES, ROOT, run, spawn

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SNIPPETS = {}
for page in PAGES:
    for language, code in re.findall(r"(?ms)^```(python|sh|go)\n(.*?)^```", page.read_text()):
        SNIPPETS[page.name, language] = SNIPPETS.get((page.name, language), "") + code


@pytest.mark.parametrize(("page", "language"), SNIPPETS)
def test_a_pages_snippets_run_one_after_another(page, language, tmp_path):
    (script := tmp_path / f"snippets.{language}").write_text(SNIPPETS[page, language])
    shutil.copy(FIXTURES / "sqlite_service.db", tmp_path / "adk.db")
    for folder in "examples", "deploy":
        (tmp_path / folder).symlink_to(ROOT / folder)
    command = {
        "python": [sys.executable],
        "sh": ["bash", "-e"],
        "go": ["go", "-C", ROOT / "clients/go", "run"],
    }
    path = os.pathsep.join(map(str, [Path(sys.executable).parent, ROOT / "target/tools", os.environ["PATH"]]))
    with open(tmp_path / "log", "w") as log:
        options = {
            "cwd": tmp_path,
            "env": os.environ | {"PATH": path},
            "stdout": log,
            "stderr": subprocess.STDOUT,
        }
        with spawn(*command[language], script, **options) as process:
            assert process.wait(180) == 0, (tmp_path / "log").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / path).read_text())
        assert anchor in ["", *(heading.lower().replace(" ", "-") for heading in headings)]


def test_every_command_is_in_the_manual():
    commands = re.findall(r"(?m)^  ([a-z-]+)  ", run(sys.executable, "-m", "sessiondb", "--help"))
    manual = (ROOT / "docs/command-line.md").read_text()
    assert [command for command in commands if f"`{command}`" not in manual] == ["help"]
