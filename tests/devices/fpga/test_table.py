"""The benchmarks' table and model, on made-up reports."""

import json

import pytest

pytestmark = pytest.mark.suite("fpga")


def test_an_estimate_is_marked_and_borrows_the_largest_routed_clock(tmp_path, capsys):
    from benchmarks.fpga import jobs, results

    for cores, mhz in ((1, 100.0), (4, 75.0), (4, None), (20, None)):
        report = {"cores": cores, "most_mhz": mhz, "records_per_cycle": cores, "throughput": {"latency": 9}}
        (folder := tmp_path / f"{cores}-{mhz}").mkdir()
        (folder / "job.json").write_text(json.dumps(report | {"used": {"luts": 5, "dsps": 6, "rams": 7}}))
    benchmarks, rows = jobs.benchmarks(), results.rows_of(tmp_path)
    results.print_table(benchmarks, {"pi": rows})
    assert capsys.readouterr().out.splitlines()[2:] == [
        "| Pi | 1 | 100 | 5 | 6 | 7 | 1.00 | 100 trials | 1 x 34 | 2.9x |",
        "| Pi | 4 | 75 | 5 | 6 | 7 | 1.00 | 300 trials | 4 x 34 | 2.2x |",
        "| Pi | 20 (estimate) | (75) | 5 | 6 | 7 | 1.00 | 1,500 trials | 16 x 32 | 2.9x |",
    ]
    assert list(results.missed_targets("pi", benchmarks["pi"], rows)) == ["75.0 MHz, not 80"]


def test_two_devices_end_at_once_unless_one_is_done_before_the_other_starts():
    from benchmarks.fpga.model import Line, together

    assert together(Line(0, 10), Line(2, 30), 100) == 4
    assert together(Line(0, 10), Line(2, 30), 10) == 1
