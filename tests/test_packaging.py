"""What errors and docs say about installing is true. tools/check_install.py does the installing."""

import re
import tomllib
from pathlib import Path

from fanfold.extras import PACKAGES

ROOT = Path(__file__).parents[1]


def test_errors_name_the_packages_of_each_extra():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    for extra, packages in PACKAGES.items():
        assert packages == [each.partition(";")[0] for each in extras[extra]]


def test_nothing_says_to_install_fanfold_by_name_alone():
    """It is not on PyPI, so that would fail, or fetch someone else's package."""
    folders = [ROOT / name for name in ("src", "docs", "examples", "benchmarks")]
    paths = [path for folder in folders for pattern in ("*.py", "*.md") for path in folder.rglob(pattern)]
    by_name = re.compile(r"""pip install \W?fanfold(?!(\[[\w,]+\])? @|-\d)""")
    assert [path for path in [ROOT / "README.md", *paths] if by_name.search(path.read_text("utf-8"))] == []
