"""Each row of docs/limits.md is refused with its own figure, and hard inputs short of a limit work."""

import io
import math
import os
import re
import struct
from pathlib import Path

import numpy as np
import pytest
from scripts import output_of

import fanfold as ff
from fanfold import stream
from fanfold.compiler.frontend import frames, host
from fanfold.inputs.files import lines
from fanfold.inputs.tables.csv import cutting
from fanfold.library.lookup import index
from fanfold.stream.spouts import following
from fanfold.stream.storm.frames import read_frame

PAGE = (Path(__file__).parents[1] / "docs" / "limits.md").read_text("utf-8")
STATED = dict(re.findall(r"(?m)^\| (.+?) \| (\d.*?) \|", PAGE))


def run(mapper, reducer=ff.sum, records=range(5), **params):
    return ff.mapreduce(mapper, reducer, records, params=params, on=ff.cpu(1))


def defined(*source):
    exec("\n".join(source), namespace := {"np": np})
    return namespace["mapper"]


def body(*statements):
    return defined("def mapper(x):", *(f"    {each}" for each in statements))


def calls(depth, call):
    """Functions that each make this call of the one before, which is `{0}`."""
    functions = (f"def f{i + 1}(x): return {call.format(f'f{i}')}" for i in range(depth))
    return defined("def f0(x): return x", *functions, f"mapper = f{depth}")


def nested(depth, item, copies=1):
    for _ in range(depth):
        item = (item,) * copies
    return item


def long_line(head, size):
    Path("long").write_bytes(head + b"x" * size)
    return "long"


def spouts(count, parallelism=1):
    topology = stream.Topology("many")
    for number in range(count):
        topology.spout(f"spout{number}", [1], parallelism=parallelism)


def follow(path):
    topology = stream.Topology("log")
    topology.sink("out", print, topology.spout("lines", stream.follow(path)))
    topology.run()


PAST = {
    "Bytecode instructions": lambda: run(calls(30, "{0}({0}(x))")),
    "Branches and loops inside one another": lambda: run(
        body(*(f"if x == {i}: return 1" for i in range(101)))
    ),
    "Calls of one function inside one another": lambda: run(body("return mapper(x - 1) if x else 0")),
    "Calls, attributes and items on the way to a value": lambda: run(calls(65, "{0}(x)")),
    "Separate values read from params, globals and records": lambda: run(lambda x, p: x, p=nested(40, 1, 2)),
    "Bytes of one local array, list or tuple": lambda: run(
        body("t = (x,)", "for _ in range(30): t = t + t", "return t[x]")
    ),
    "Elements of an emitted array": lambda: run(lambda row: row, records=np.zeros((1, 2**20 + 1), bool)),
    "Elements for a reducer that compares whole values": lambda: run(
        lambda row: row, ff.first, np.zeros((1, 4097))
    ),
    "Items of the tuples in an emitted value": lambda: run(body("for _ in range(30): x = x, x", "return x")),
    "Items of one tuple that is summed": lambda: run(lambda x: (x,) * 1025),
    "Dense keys": lambda: ff.by_key(ff.top(2), keys=2**23 + 1),
    "The k of `top`": lambda: ff.top(2**20 + 1),
    "Numbers and texts in a value of a compiled `top`": lambda: run(lambda x: (x,) * 64, ff.top(1)),
    "Reducers in tuples and dicts": lambda: run(abs, nested(11, ff.sum, 2)),
    "Tuples and dicts of reducers inside one another": lambda: run(abs, nested(17, ff.sum)),
    "Records of a job": lambda: run(abs, records=range(2**62 + 1)),
    "A line of `ff.lines`": lambda: run(len, records=ff.lines(long_line(b"", 5 << 20))),
    "A row of CSV": lambda: run(len, records=ff.table(long_line(b"a,b\n" + b"1,2\n" * 70_000, 8 << 20))),
    "The width of `ff.text`": lambda: ff.text(b"text", 2**20 + 1),
    "Lists and tuples inside one another": lambda: run(len, records=[nested(16, 1)]),
    "Keys of a lookup table": lambda: run(lambda x, p: x in p, p={b"%d" % i for i in range(400)}),
    "Threads": lambda: ff.cpu(4097),
    "Processes of `ff.python`": lambda: ff.python(1025),
    "MPI ranks": lambda: ff.mpi(4097),
    "Simulated FPGA cores": lambda: ff.fpga(cores=257),
    "Components of a topology": lambda: spouts(257),
    "Tasks of a component": lambda: spouts(1, parallelism=1025),
    "Slides in a window's length": lambda: stream.window(ff.sum, 100_001, slide=1),
    "A line of `stream.follow`": lambda: follow(long_line(b"one\n", 2 << 20)),
    "A batch in one of Storm's frames": lambda: read_frame(
        io.BytesIO(struct.pack(">cqIIII", b"M", 0, 1, 0, 0, 2**30 + 1))
    ),
}
# These take long to reach, so they are lowered: a constant, its value, and the lower one with its spelling.
LOWERED = {
    "Bytecode instructions": (frames, "MAX_INSTRUCTIONS", 5000, "5,000"),
    "Separate values read from params, globals and records": (host, "MAX_READS", 1000, "1,000"),
    "Keys of a lookup table": (index, "MAX_KEYS", 300, "300"),
    "A line of `ff.lines`": (lines, "MAX_LINE_BYTES", 1 << 20, "1 MiB"),
    "A row of CSV": (cutting, "MAX_RECORD_BYTES", 1 << 20, "1 MiB"),
    "A line of `stream.follow`": (following, "MAX_LINE_BYTES", 1 << 20, "1 MiB"),
}


@pytest.mark.parametrize("what", STATED | PAST)
def test_the_error_has_the_stated_figure(what, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    figure = STATED[what]
    if what in LOWERED:
        module, name, lower, spelling = LOWERED[what]
        assert figure in (f"{getattr(module, name):,}", f"{getattr(module, name) >> 20} MiB")
        monkeypatch.setattr(module, name, lower)
        figure = spelling
    with pytest.raises(ff.Error, match=rf"(?<![\d,]){re.escape(figure)}(?!,?\d)"):
        PAST[what]()


def test_tuples_too_long_to_be_unrolled_by_choice():
    def mapper(x):
        return (x, x / 3) * 17

    assert run(mapper) == (10, math.fsum(x / 3 for x in range(5))) * 17
    assert run(mapper, ff.top(2)) == [mapper(4), mapper(3)]
    assert run(abs, (ff.max, ff.count) * 17) == (4, 5) * 17


def test_local_arrays_larger_than_a_threads_stack():
    script = """
    import threading
    def mapper(x):
        a, b = np.zeros(1 << 17), np.ones(1 << 17)
        a[x], b[-x] = x, 0
        return a[x * x] + b[-1]
    threading.stack_size(1 << 18)
    threading.Thread(target=lambda: print(ff.mapreduce(mapper, ff.sum, range(100), on=ff.cpu(2)))).start()
    """
    assert output_of(script) == "100.0"


def test_a_small_memmap_whose_file_has_shrunk(tmp_path):
    np.arange(10_000).tofile(path := tmp_path / "numbers")
    mapped = np.memmap(path, np.int64, "r")

    def look_up(x, table):
        return table[-x]

    assert run(look_up, table=mapped) == 9999 + 9998 + 9997 + 9996
    os.truncate(path, 100)
    for action in lambda: run(abs, records=mapped), lambda: run(look_up, table=mapped):
        with pytest.raises(ff.InputError, match="numbers has shrunk"):
            action()
