"""Runs the examples in the docs and checks their links. The Rust examples are the engine's doctests.

The text after a code block's opening fence says what is done with the block:

- `python`, `sh` or `go`: it is run. A page's blocks of one language make one program.
- `python file=NAME`: it is saved as NAME before the page's programs run.
- `output`: the program of the block before it must print these lines, in this order. It may print
  other lines too. `…` stands for any text, and a date with a time stands for any other.
- anything else, such as `sh untested`: it is skipped.
"""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from support import FIXTURES, ROOT, run, spawn

README = ROOT / "README.md"
DOCS = sorted(ROOT.glob("docs/*.md"))
PAGES = [README, *DOCS]
RUN_COMMANDS = {
    "python": [sys.executable],
    "sh": ["bash", "-e"],
    "go": ["go", "-C", ROOT / "clients/go", "run"],
}
TIMEOUT_SECONDS = 180
CODE_BLOCK = re.compile(r"(?ms)^```([^\n]*)\n(.*?)^```")
VARYING_TEXT = re.compile(r"…|\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")


@dataclass
class Program:
    """All of a page's code in one language."""

    page: Path
    language: str
    code: str = ""
    expected_lines: list[str] = field(default_factory=list)


def programs_of(page):
    programs = {}
    latest = None
    for label, text in CODE_BLOCK.findall(page.read_text()):
        if label in RUN_COMMANDS:
            latest = programs.setdefault(label, Program(page, label))
            latest.code += text
        elif label == "output":
            assert latest is not None, f"{page.name} shows output before any code"
            latest.expected_lines += text.splitlines()
    return list(programs.values())


def save_files_of(page, folder):
    for label, text in CODE_BLOCK.findall(page.read_text()):
        _, _, file_name = label.partition(" file=")
        if file_name:
            (folder / file_name).write_text(text)


def output_of(program, folder):
    script = folder / f"snippets.{program.language}"
    script.write_text(program.code)
    path = os.pathsep.join(map(str, [Path(sys.executable).parent, ROOT / "target/tools", os.environ["PATH"]]))
    log_path = folder / "log"
    # A pipe would stay open for as long as a server that the program has started in the background.
    with log_path.open("w") as log:
        options = {
            "cwd": folder,
            "env": os.environ | {"PATH": path},
            "stdout": log,
            "stderr": subprocess.STDOUT,
        }
        with spawn(*RUN_COMMANDS[program.language], script, **options) as process:
            assert process.wait(TIMEOUT_SECONDS) == 0, log_path.read_text()
    return log_path.read_text()


def matches(expected_line, printed_line):
    pattern = ".*".join(map(re.escape, VARYING_TEXT.split(expected_line)))
    return re.fullmatch(pattern, printed_line.rstrip()) is not None


@pytest.mark.parametrize(
    "program",
    [program for page in PAGES for program in programs_of(page)],
    ids=lambda program: f"{program.page.name}-{program.language}",
)
def test_a_pages_examples_run_and_print_what_it_shows(program, tmp_path):
    shutil.copy(FIXTURES / "sqlite_service.db", tmp_path / "adk.db")
    for folder in "examples", "deploy":
        (tmp_path / folder).symlink_to(ROOT / folder)
    save_files_of(program.page, tmp_path)

    output = output_of(program, tmp_path)

    # Each search goes on from the line at which the one before it stopped.
    remaining_lines = iter(output.splitlines())
    for expected in program.expected_lines:
        assert any(matches(expected, line) for line in remaining_lines), f"no {expected!r} in:\n{output}"


def anchors_of(page):
    """The anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", CODE_BLOCK.sub("", page.read_text()))
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.is_file(), f"there is no {path}"
        if anchor:
            assert anchor in anchors_of(target), f"{target.name} has no heading for #{anchor}"


def test_the_readme_lists_every_page():
    _, _, table = README.read_text().partition("\n## Docs\n")
    assert [page.name for page in DOCS if f"(docs/{page.name})" not in table] == []


def test_every_command_is_in_the_manual():
    commands = re.findall(r"(?m)^  ([a-z-]+)  ", run(sys.executable, "-m", "sessiondb", "--help"))
    manual = (ROOT / "docs/command-line.md").read_text()
    assert [command for command in commands if f"`{command}`" not in manual] == ["help"]
