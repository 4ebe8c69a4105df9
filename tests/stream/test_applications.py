"""The paper's two applications, and their benchmark."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from bits import assert_same_bits
from live import PATIENCE, until

import fanfold as ff
from examples import matrix_stream, plate_query

EXAMPLES = Path(__file__).parents[2] / "examples"
COMMAND = [sys.executable, "-m", "fanfold", "stream", "run"]


@pytest.mark.parametrize(
    "device", [pytest.param(name, marks=pytest.mark.suite(name)) for name in ("opencl", "gpu")]
)
def test_the_plate_query_on_a_gpu(device):
    plate_query.main(["--rows=3000", "--queries=200", "--batch=100", f"--on={device.replace('gpu', 'cuda')}"])


def test_plates_are_all_different():
    plates = plate_query.plates_of(np.arange(1 << 18))
    assert len(np.unique(plates)) == len(plates) and re.fullmatch(rb"([A-Z]{3}-\d{4})+", plates.tobytes())


def test_the_plate_query_as_a_topology_file(tmp_path):
    arguments, output, expected = ["--rows=500", "--queries=300"], tmp_path / "tickets.jsonl", []
    file = EXAMPLES / "plate_query.py"
    subprocess.run([*COMMAND, file, "--", *arguments, "--output", output], check=True, timeout=PATIENCE)
    plate_query.build(plate_query.parse_options([*arguments, "--on=python"]), expected.append).run()
    assert expected and list(map(json.loads, output.read_text().splitlines())) == expected


def test_a_product_adds_from_left_to_right():
    pairs = matrix_stream.random_pairs(3)
    expected = sum(pairs[:, 0, :, k, None] * pairs[:, 1, None, k] for k in range(80))
    assert_same_bits(ff.mapreduce(matrix_stream.multiply, ff.collect, pairs), expected)


@pytest.mark.suite("stream")
def test_the_matrix_stream(redis, capsys):
    matrix_stream.main([f"--url={redis.url}", "--pairs=40"])
    assert capsys.readouterr().out.startswith("40 products")

    matrix_stream.main([f"--url={redis.url}", "--pairs=5", "--fill-only"])
    with pytest.raises(SystemExit, match="to be empty"):
        matrix_stream.main([f"--url={redis.url}"])
    with subprocess.Popen([*COMMAND, EXAMPLES / "matrix_stream.py", "--", f"--url={redis.url}"]) as runner:
        try:
            until(lambda: redis.client.llen(matrix_stream.PRODUCTS) == 5)
        finally:
            runner.terminate()
    products = list(map(matrix_stream.decode, redis.client.lrange(matrix_stream.PRODUCTS, 0, -1)))
    np.testing.assert_allclose(products, [a @ b for a, b in matrix_stream.random_pairs(5)], rtol=1e-12)
    assert runner.returncode == 0


@pytest.mark.suite("stream")
def test_the_benchmark_reports_every_trial(capsys):
    from benchmarks.streams.__main__ import main

    main(
        [
            "--runners=embedded",
            "--applications",
            "small",
            "matrices",
            "--batches=16",
            "--pairs=32",
            "--seconds=0.02",
        ]
    )
    rows = re.findall(
        r"^\| ([^|]+) \| [1-9][\d,]* \| [\d.]+ \| [\d.]+ \|$", capsys.readouterr().out, re.MULTILINE
    )
    assert len(rows) == 8 and "batch of 16" in rows
