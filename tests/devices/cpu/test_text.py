import numpy as np
import pytest
from cpu_sketches import SHAPES, Sketch, assert_agree, on_cpu, run
from guard_pages import before_guard_page

from fanfold.compiler import ir
from fanfold.compiler.addresses import SCRATCH_BYTES
from fanfold.compiler.builder import TRUE, constant
from fanfold.compiler.printer import format_kernel
from fanfold.compiler.types import TextLayout, Type
from fanfold.devices.cpu.codegen import widths
from fanfold.devices.cpu.targets import TARGETS, is_runnable
from fanfold.devices.interpreter import Interpreter

DATA = np.random.default_rng(0).permutation(np.arange(300) % 256).astype(np.uint8).tobytes()
COUNT = len(DATA) - ir.MATCH_WIDTH
SPANS = [(0, 1), (1, 70), (70, COUNT)]
RANGES = [((10, 10),), ((48, 57), (97, 122), (95, 95)), ((128, 255),), ((0, 200),), ((0, 255),), ()]


@pytest.fixture(params=["scalar", "lanes"])
def any_width(request, monkeypatch):
    if request.param == "lanes":
        monkeypatch.setattr(widths, "parses_text", lambda *_: False)


def start_of(k, data, offset):
    return k.load(ir.AddressOf(k.array(before_guard_page(data), 1)), offset)


def test_integers_and_matches(any_width):
    k = Sketch()
    address = start_of(k, DATA, k.position)
    buffers = [*map(ir.Bytes, (Type.U8, Type.U16, Type.U32, Type.U64)), *map(ir.Matches, RANGES)]
    k.collect(*(k.load(buffer, address) for buffer in buffers))
    [rows] = assert_agree(k, SPANS)
    for at, row in enumerate(rows):
        window = list(enumerate(DATA[at : at + 32]))
        integers = [int.from_bytes(DATA[at : at + size], "little") for size in (1, 2, 4, 8)]
        masks = [sum(1 << i for i, x in window if any(a <= x <= b for a, b in each)) for each in RANGES]
        assert list(row) == integers + masks
    assert "cmeq" in on_cpu(k.plan(), TARGETS["neon"]).explain()


@pytest.mark.parametrize("target", ["avx512", "avx2"])
def test_a_sieve_is_exact_in_full_gangs_and_loses_nothing_in_others(target):
    tables, depth = np.random.default_rng(1).integers(0, 256, (2, 2, 16), np.uint8), 2
    k = Sketch()
    sieve = ir.Sieve(k.array(tables.ravel(), 1), depth)
    k.collect(k.load(sieve, start_of(k, DATA, k.position)))
    data = np.frombuffer(DATA, np.uint8)
    first, second = (low[data % 16] & high[data // 16] for low, high in tables)
    expected = [(bool(classes),) for classes in first[:-1] & second[1:]]
    assert run(Interpreter().load(k.plan()), [(0, len(expected))]) == [expected]
    program = on_cpu(k.plan(), TARGETS[target])
    assert "pshufb" in program.explain()
    if is_runnable(TARGETS[target]):
        [rows] = run(program, [(0, len(expected))])
        assert rows[:256] == expected[:256]
        assert all(row >= wanted for row, wanted in zip(rows, expected, strict=True))


def test_an_address_is_not_followed_where_control_does_not_reach(any_width):
    k = Sketch()
    nowhere, word = k.argument(Type.I64, 8), ir.Bytes(Type.U64)
    strided = start_of(k, DATA, k("mul", k.position, 16))
    k.branch(k("lt", k.position, len(DATA) // 16), lambda: k.collect(k.load(word, strided)))
    k.branch(k("eq", k.position, 999), lambda: k.collect(k.load(word, nowhere)))
    assert_agree(k, SPANS)


def test_a_table_has_an_address():
    k = Sketch()
    table = ir.Table(Type.U8, "text", np.frombuffer(b"a,b,,c", np.uint8))
    commas = k.load(ir.Matches(((44, 44),)), k.load(ir.AddressOf(table), k.position))
    k.collect(k("trailing_zeros", commas))
    assert assert_agree(k, [(0, 5)]) == [[(1,), (0,), (1,), (0,), (0,)]]
    assert "address of @text" in format_kernel(k.plan().kernel)


@pytest.mark.parametrize("size", [64, SCRATCH_BYTES])
def test_scratch_is_written_before_it_is_read(size):
    k = Sketch()
    scratch, zero = ir.Local(Type.U8, "scratch", size), constant(Type.I64, 0)

    def step(index):
        k.store(scratch, zero, k.convert(k("add", k.position, index), Type.U8))
        k.store(scratch, constant(Type.I64, 1), constant(Type.U8, 1))
        first = k.load(ir.Bytes(Type.U16), k.load(ir.AddressOf(scratch), zero))
        k.store(scratch, constant(Type.I64, 1), constant(Type.U8, 2))
        k.collect(first, k.load(ir.Bytes(Type.U16), k.load(ir.AddressOf(scratch), zero)))
        return (TRUE,)

    k.loop(k.argument(Type.I64, 2), (), step)
    expected = [[(256 + at + i, 512 + at + i) for at in range(40) for i in range(2)]]
    assert assert_agree(k, [(0, 40)]) == expected
    assert run(Interpreter(optimized=True).load(k.plan()), [(0, 40)]) == expected


@pytest.mark.parametrize(
    ("cls", "data", "shown"),
    [
        (bytes, b"a\xff", r"b'a\xff'"),
        (str, "né".encode(), "'né'"),
        (str, b"", "''"),
        (str, ("a" + "é" * 400).encode(), repr("a" + "é" * 149) + "..."),
    ],
    ids=["bytes", "str", "empty", "long"],
)
def test_a_failure_shows_its_text(cls, data, shown):
    k = Sketch()
    failure = ir.Failure(ValueError, ("bad ", ir.Field(TextLayout(cls), "r")))
    view = start_of(k, data, constant(Type.I64, 0)), constant(Type.I64, len(data))
    k.check(k("lt", k.position, 5), failure, *view)
    assert assert_agree(k, [(0, 9)], targets=SHAPES[:1]) == (5, ValueError, f"bad {shown}")


@pytest.mark.parametrize("offset", [-1, 3 + ir.TEXT_PADDING - 7])
def test_the_interpreter_refuses_to_read_outside_text_and_its_padding(offset):
    k = Sketch()
    k.collect(k.load(ir.Bytes(Type.U64), start_of(k, b"abc", constant(Type.I64, offset))))
    with pytest.raises(AssertionError, match=r"out of bounds|in no buffer"):
        run(Interpreter().load(k.plan()), [(0, 1)])
