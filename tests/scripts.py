"""Running a script in a fresh interpreter, for what a test cannot do to its own process."""

import subprocess
import sys
import textwrap

PATIENCE = 120  # seconds after which a script counts as hung


def command(script):
    return [sys.executable, "-c", "import numpy as np, fanfold as ff\n" + textwrap.dedent(script)]


def output_of(script):
    """What the script prints. It must succeed, and write nothing to standard error."""
    done = subprocess.run(command(script), capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout.strip()
