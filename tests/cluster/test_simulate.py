"""`fanfold simulate`, and its model."""

import pytest

from fanfold.cli import main
from fanfold.cluster.projection import Costs, Measurement, free_seconds


@pytest.mark.parametrize(
    ("strategy", "window", "seconds"),
    [("collective", None, 14), ("pipelined", None, 10), ("pipelined", 2, 11), ("master-worker", None, 10)],
)
def test_small_schedules(strategy, window, seconds):
    assert free_seconds(strategy, [6, 1, 1, 1, 1, 5, 2, 0], 2, window) == seconds


def test_a_fit_finds_the_costs_and_none_is_negative():
    truth = Costs("collective", 0.002, 0.0001, 0.0005)
    measured = [Measurement(ranks, 10 * ranks, truth.overhead(ranks, 10 * ranks)) for ranks in (2, 4, 8, 16)]
    assert Costs.fitted("collective", measured).overhead(127, 1270) == pytest.approx(
        truth.overhead(127, 1270)
    )
    falling = Costs.fitted("collective", [Measurement(ranks, 10 * ranks, 6 / ranks) for ranks in (1, 2, 3)])
    assert (falling.job, falling.task, falling.level) == (pytest.approx(11 / 3), 0, 0)


def test_bad_options(capsys):
    assert main(["simulate", "--shortest=2", "--longest=1"]) == 1
    assert "--shortest must not be more" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        main(["simulate", "--ranks", "0"])


@pytest.mark.suite("mpi")
def test_on_real_ranks(tmp_path, capsys):
    words = [
        "simulate",
        "--ranks",
        "1",
        "2",
        "3",
        "--tasks=2",
        "--longest=0.01",
        f"--plot={tmp_path}/plot.svg",
    ]
    assert main(words) == 0
    lines = capsys.readouterr().out.splitlines()
    rows = [line.split(" | ") for line in lines[2:] if line.startswith("|")]
    assert [row[-1] for row in rows] == ["measured |"] * 18 + ["projected |"] * 12
    assert all(float(row[3].replace(",", "")) >= 11 for row in rows if row[0] == "| static")
    assert "pipelined, projected" in (tmp_path / "plot.svg").read_text()


@pytest.mark.suite("mpi")
def test_a_plot_that_cannot_be_written(tmp_path, capsys):
    (tmp_path / "plot.svg").mkdir()
    assert main(["simulate", "--ranks=1", "--tasks=1", "--longest=0.01", f"--plot={tmp_path}/plot.svg"]) == 1
    assert "cannot write" in capsys.readouterr().err
