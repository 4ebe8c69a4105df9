"""The corpus and the benchmarks on a real GPU: `python -m benchmarks.gpu --help`."""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

# A GPU machine is often borrowed and offline, so this runs with nothing installed.
sys.path.insert(0, str(ROOT / "src"))
