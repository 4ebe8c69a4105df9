import gc
import multiprocessing
import os
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from cpu_sketches import Sketch, on_cpu, run

from fanfold import disk_cache
from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.cpu import kernels
from fanfold.devices.protocol import CancelFlag, RecordFailed, Span
from fanfold.native import jit


def forget():
    kernels.prepare.cache_clear()


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """The sources that LLVM is given, starting from empty caches."""
    sources, compile_object = [], jit.compile_object
    monkeypatch.setenv("FANFOLD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(
        jit, "compile_object", lambda *given: sources.append(given[0]) or compile_object(*given)
    )
    forget()
    return sources


def multiples(factor):
    k = Sketch()
    k.emit(ir.Sum("total", None, Type.I64), k("mul", k.position, factor))
    return k.plan()


def total(factor):
    return run(on_cpu(multiples(factor)), [(0, 101)])[0][0][0]


def test_a_kernel_compiles_once_and_another_never_takes_its_code(compilations):
    assert [total(3), total(3)] == [15150, 15150]
    forget()
    assert (total(3), len(compilations)) == (15150, 1)
    assert (total(5), len(compilations)) == (25250, 2)


def test_shared_code_reports_the_location_of_the_kernel_that_ran(compilations):
    for line in 1, 2:
        k = Sketch()
        k.location = ir.Location("job.py", line, "mapper")
        k.require(k("lt", k.position, 5))
        with pytest.raises(RecordFailed) as caught:
            on_cpu(k.plan()).open(CancelFlag()).feed(Span(0, 9))
        assert caught.value.location.line == line
    assert len(compilations) == 1


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:]],
)
def test_a_damaged_entry_is_replaced(compilations, tmp_path, damage):
    total(3)
    (entry,) = (tmp_path / "cache" / "cpu").rglob("*.kernel")
    entry.write_bytes(damage(entry.read_bytes()))
    for _ in range(2):
        forget()
        assert (total(3), len(compilations)) == (15150, 2)


def test_a_cache_that_cannot_be_written_does_no_harm(compilations, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    assert total(3) == 15150


def test_the_entries_used_longest_ago_make_room(compilations, tmp_path, monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 16 * 3500)
    monkeypatch.setattr(disk_cache, "_TRIMMING_BYTES", 1000)
    for age, key in enumerate(["a1", "a2", "a3"]):
        disk_cache.write("cpu", key, bytes(1000))
        os.utime(next(tmp_path.rglob(f"{key}.kernel")), (age, age))
    disk_cache.read("cpu", "a1")
    disk_cache.write("cpu", "a4", bytes(1000))
    assert sorted(path.stem for path in tmp_path.rglob("*.kernel")) == ["a1", "a3", "a4"]


def test_code_lives_as_long_as_its_program(compilations):
    program = on_cpu(multiples(3))
    library = weakref.ref(program.open(CancelFlag())._native._library)
    forget()
    gc.collect()
    assert run(program, [(0, 3)]) == [[(9, 0)]]
    del program
    gc.collect()
    assert library() is None


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_while_threads_compile_can_compile(compilations):
    def child():
        os._exit(total(100) != 505000)

    with ThreadPoolExecutor(3) as pool:
        totals = pool.map(total, range(2, 8))
        process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        process.start()
        process.join(60)
        assert (process.exitcode, list(totals)) == (0, [5050 * factor for factor in range(2, 8)])
