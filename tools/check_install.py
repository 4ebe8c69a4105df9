"""Installs fanfold as users do, and runs a job with each extra: `make installs`.

It builds the wheel and the sdist. Each source and extra then gets a clean environment outside the checkout.
The git URL gives what is committed. The jobs need PoCL, Verilator, g++ and redis-server.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCES = ("wheel", "sdist", "git")
EXTRAS = ("none", "tables", "zstd", "plots", "cuda", "opencl", "mpi", "fpga", "stream")


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)


def url_of(source, folder):
    if source == "git":
        return f"git+{ROOT.as_uri()}"
    uv("build", f"--{source}", "--out-dir", folder / source, ROOT)
    return next((folder / source).glob("fanfold-*")).as_uri()


def works(url, extra, python, folder):
    programs = folder / "environment" / "bin"
    uv("venv", "--python", python, programs.parent)
    name = "fanfold" if extra == "none" else f"fanfold[{extra}]"
    uv("pip", "install", "--python", programs / "python", f"{name} @ {url}")
    # With no extras it must do without a compiler, or any other program.
    path = os.pathsep.join([str(programs), *[os.environ["PATH"]] * (extra != "none")])
    settings = {"PATH": path, "HOME": os.environ["HOME"], "FANFOLD_CACHE": str(folder / "cache")}
    command = [programs / "python", shutil.copy(ROOT / "tools" / "install_jobs.py", folder), extra]
    done = subprocess.run(command, cwd=folder, env=settings, capture_output=True, text=True)
    if done.returncode:
        print(done.stdout, done.stderr, sep="\n")
    return done.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", nargs="+", default=SOURCES, choices=SOURCES)
    parser.add_argument("--extras", nargs="+", default=EXTRAS, choices=EXTRAS)
    parser.add_argument("--python", default=sys.executable, help="the interpreter to install for")
    options = parser.parse_args()
    failures = 0
    with tempfile.TemporaryDirectory(prefix="fanfold-install") as scratch:
        for source in options.sources:
            url = url_of(source, Path(scratch))
            for extra in options.extras:
                with tempfile.TemporaryDirectory(dir=scratch) as folder:
                    is_sound = works(url, extra, options.python, Path(folder))
                failures += not is_sound
                print(f"{source:6} {extra:7} {'works' if is_sound else 'FAILED'}", flush=True)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
