"""Every Python block of the README and the docs runs. A page's blocks share a namespace."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# For pages that are not named for theirs.
SUITES = {
    "cluster": "mpi",
    "simulator": "mpi",
    "strategies": "mpi",
    "gpu": "opencl",
    "native-kernels": "opencl",
}


def script_of(page):
    """The page's Python, each line at its own line number."""
    text = page.read_text(encoding="utf-8")
    lines = [""] * text.count("\n")
    for block in re.finditer(r"^( *)```python\n(.*?)^\1```", text, re.MULTILINE | re.DOTALL):
        first = text.count("\n", 0, block.start(2))
        for number, line in enumerate(block[2].splitlines(), first):
            lines[number] = line.removeprefix(block[1])
    return "\n".join(lines)


def in_its_suite(page):
    """A page that is named for a suite needs that suite's components."""
    name = SUITES.get(page.stem, page.stem)
    has_suite = (ROOT / "tests" / "suites" / f"{name}.py").exists()
    return pytest.param(page, id=page.name, marks=[pytest.mark.suite(name)] * has_suite)


@pytest.mark.parametrize("page", [in_its_suite(page) for page in PAGES if script_of(page).strip()])
def test_python_blocks(page, tmp_path):
    script = tmp_path / f"{page.stem}_page.py"
    script.write_text(script_of(page), encoding="utf-8")
    run = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors_of(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links(page):
    links = re.findall(r"\]\((?!\w+:)([^)]+)", re.sub(r"`[^`\n]*`", "", prose_of(page)))
    assert [link for link in links if not leads_somewhere(link, page)] == []
