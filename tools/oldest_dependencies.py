"""Prints constraints that hold each of a user's dependencies at the oldest release that fanfold allows."""

import subprocess
import sys
import tomllib
from pathlib import Path

from check_install import EXTRAS

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
groups = [project["dependencies"], *(project["optional-dependencies"].get(extra, []) for extra in EXTRAS)]
floors = "\n".join(requirement for group in groups for requirement in group if ">=" in requirement)
options = ["--resolution=lowest", "--no-deps", "--no-header", "--no-annotate", "--python", sys.executable]
command = [sys.executable, "-m", "uv", "pip", "compile", *options, "-"]
sys.exit(subprocess.run(command, input=floors, text=True).returncode)
