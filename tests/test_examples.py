"""Every example runs, and checks its own answer."""

import math
import os
import runpy
from pathlib import Path

import numpy as np
import pytest

import fanfold as ff
from examples import billion_rows, european_option, matrix_stream, nbody

# The matrix stream needs Redis, and runs in the stream suite.
EXAMPLES = sorted(set((Path(__file__).parents[1] / "examples").glob("*.py")) - {Path(matrix_stream.__file__)})


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_example(path, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [str(path)])
    runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("device", ["cpu", "python"])
def test_the_billion_row_job_gives_the_challenges_published_outputs(device):
    shared = Path(os.environ.get("FANFOLD_SHARED", Path(__file__).parents[2] / "shared"))
    samples = sorted((shared / "data" / "1brc").glob("*.txt"))
    if not samples and not os.environ.get("CI"):
        pytest.skip("the challenge's samples are not part of this project: set FANFOLD_SHARED")
    assert samples
    for sample in samples:
        stations = billion_rows.summarise(ff.lines(sample), on=device)
        assert billion_rows.formatted(stations) == sample.with_suffix(".out").read_text("utf-8").strip()


def test_the_black_scholes_formula_gives_the_published_price():
    assert round(european_option.black_scholes(**european_option.OPTION), 4) == 2.1334


# The Computer Language Benchmarks Game's giant planets: position (AU), velocity (AU a day), mass (Suns).
PLANETS = """
    4.84143144246472082945 -1.16032004402742839362 -1.03622044471123109494e-1
    1.66007664274403694959e-3 7.69901118419740425080e-3 -6.90460016972063023554e-5 9.54791938424326609124e-4
    8.34336671824457987790 4.12479856412430479374 -4.03523417114321381099e-1
    -2.76742510726862411081e-3 4.99852801234917238946e-3 2.30417297573763929463e-5 2.85885980666130812119e-4
    12.8943695621391310164 -15.1111514016986312525 -2.23307578892655734264e-1
    2.96460137564761618037e-3 2.37847173959480950187e-3 -2.96589568540237556131e-5 4.36624404335156298062e-5
    15.3796971148509165498 -25.9193146099879641146 1.79258772950371181757e-1
    2.68067772490389322511e-3 1.62824170038242295431e-3 -9.51592254519715870971e-5 5.15138902046611451304e-5
"""


def test_the_nbody_job_gives_the_published_energies_of_the_solar_system():
    bodies = np.array([0, 0, 0, 0, 0, 0, 1, *PLANETS.split()], float).reshape(5, 7)
    positions, velocities, masses = bodies[:, :3], bodies[:, 3:6] * 365.24, bodies[:, 6] * 4 * math.pi**2
    velocities[0] = -(masses @ velocities) / masses[0]

    def energy():
        i, j = np.triu_indices(5, 1)
        potential = masses[i] * masses[j] / np.linalg.norm(positions[i] - positions[j], axis=1)
        return round(masses @ (velocities**2).sum(axis=1) / 2 - potential.sum(), 9)

    assert energy() == -0.169075164
    params = {"positions": positions, "masses": masses, "softening": 1e-30}
    for _ in range(1000):
        velocities += 0.01 * nbody.accelerations(positions, params=params)
        positions += 0.01 * velocities
    assert energy() == -0.169087605
