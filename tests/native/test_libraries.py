"""Object code works the same from either linker, and is given back when it is dropped."""

import ctypes
import gc
import sys
import weakref

import pytest

import fanfold as ff
from fanfold.devices.cpu import kernels
from fanfold.native import elf, jit
from fanfold.planning import translations

# It calls the C library, takes an address in it, and has constants, pointers, and data that it writes.
SOURCE = """
@text = private constant [6 x i8] c"seven\\00"
@texts = constant [1 x ptr] [ptr @text]
@calls = internal global i32 0
@weight = global i32 100
declare i64 @strlen(ptr)
declare i32 @abs(i32)
define i32 @measure(ptr %found, i64 %index) {
  %place = getelementptr ptr, ptr @texts, i64 %index
  %text = load volatile ptr, ptr %place
  %length = call i64 @strlen(ptr %text)
  store ptr @abs, ptr %found
  %before = atomicrmw add ptr @calls, i32 1 monotonic
  %weight = load volatile i32, ptr @weight
  %weighted = mul i32 %before, %weight
  %narrow = trunc i64 %length to i32
  %sum = add i32 %weighted, %narrow
  ret i32 %sum
}
"""
has_own_loader = pytest.mark.skipif(
    sys.platform != "linux" or jit.host().architecture != "x86_64", reason="LLVM links everything here"
)


@pytest.mark.parametrize("linker", [pytest.param("own", marks=has_own_loader), "LLVM's"])
def test_every_kind_of_reference_is_resolved(linker, monkeypatch):
    if linker != "own":
        monkeypatch.setattr(elf, "load", lambda image: None)
    library = jit.Library(jit.compile_object(SOURCE, jit.host()), ["measure"])
    assert isinstance(library._addresses, elf.Loaded) == (linker == "own")
    measure, found = library.function("measure", ctypes.c_void_p, ctypes.c_int64), ctypes.c_void_p()
    assert [measure(ctypes.byref(found), 0) for _ in range(3)] == [5, 105, 205]
    assert ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(found.value)(-3) == 3


def test_what_cannot_be_resolved_is_left_to_llvm():
    assert elf.load(jit.compile_object(SOURCE.replace("strlen", "nowhere_to_be_found"), jit.host())) is None
    assert elf.load(b"\xcf\xfa\xed\xfe" + bytes(100)) is None


def test_mappers_that_leave_the_caches_leave_no_code_behind(monkeypatch):
    monkeypatch.setattr(translations, "_cache", {})
    monkeypatch.setattr(translations, "_MOST_KEYS", 2)
    made, library = weakref.WeakSet(), jit.Library
    monkeypatch.setattr(jit, "Library", lambda *given: made.add(new := library(*given)) or new)
    for number in range(7001, 7007):
        job = ff.Job(eval(f"lambda i: i * {number}"), ff.sum)
        assert [job(range(3)), job(range(4))] == [3 * number, 6 * number]
    assert len(made) == 6
    kernels.prepare.cache_clear()
    gc.collect()
    assert len(made) <= 2
