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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
