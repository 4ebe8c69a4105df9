"""The calls of `compiler.addresses`, and of the subroutines that read through addresses."""

from __future__ import annotations

from typing import Any

import numpy as np

from fanfold.compiler import addresses, intrinsics, ir
from fanfold.compiler.builder import constant
from fanfold.compiler.frontend import sequences
from fanfold.compiler.frontend.diagnostics import Refusal
from fanfold.compiler.frontend.forms.numbers import dtype_of
from fanfold.compiler.frontend.forms.table import Forms
from fanfold.compiler.frontend.host import from_constant
from fanfold.compiler.frontend.scalars import as_index, as_scalar, cast, present
from fanfold.compiler.frontend.symbols import (
    NONE,
    Address,
    Array,
    Known,
    Lazy,
    Memory,
    Scalar,
    Symbol,
    Tuple,
    describe,
    int64,
    literal,
)
from fanfold.compiler.frontend.trace import Trace
from fanfold.compiler.types import Type

FORMS = Forms()
_ZERO, _BYTE = literal(0), Known(np.uint8)
_TAKEN = "scratch"


def open_scratch(trace: Trace) -> None:
    """Give the scope's records their scratch memory, which is not in the IR unless they use it."""
    size = addresses.SCRATCH_BYTES + ir.TEXT_PADDING
    trace.scope.scratch = trace.allocate(Memory(ir.Local(Type.U8, "scratch", size), False))
    trace.state[trace.scope, _TAKEN] = Scalar(int64(0))


@FORMS.of(addresses.scratch)
def _scratch(trace: Trace, size: Symbol) -> Symbol:
    start, length = as_index(trace, trace.state[trace.scope, _TAKEN]), as_index(trace, size)
    stop = trace.op("add", start, length)
    too_much = f"a record has made more than {addresses.SCRATCH_BYTES:,} bytes of new text"
    trace.builder.check(
        trace.op("le", stop, int64(addresses.SCRATCH_BYTES)), ir.Failure(MemoryError, (too_much,))
    )
    trace.state[trace.scope, _TAKEN] = Scalar(stop)
    assert trace.scope.scratch is not None
    return Array(trace.scope.scratch, Type.U8, start, (length,), (int64(1),), writable=True)


@FORMS.of(addresses.address_of)
def _address_of(trace: Trace, data: Symbol, offset: Symbol = _ZERO) -> Symbol:
    if isinstance(data, Known) and isinstance(data.value, bytes):
        arrays = trace.constant_texts
        data = from_constant(trace, arrays.setdefault(data.value, np.frombuffer(data.value, np.uint8)))
    if not (isinstance(data := present(trace, data), Array) and data.type is Type.U8):
        raise Refusal(f"the address of {describe(data)}")
    target = data.storage
    if isinstance(target, Address):
        memory = trace.contents(target)
        assert isinstance(memory, Memory)
        buffer = ir.AddressOf(memory.local)
    else:
        assert not isinstance(target, Lazy)
        buffer = ir.AddressOf(target)
    return Scalar(trace.builder.load(buffer, trace.op("add", data.offset, as_index(trace, offset))))


@FORMS.of(addresses.load)
def _load(trace: Trace, address: Symbol, cls: Symbol = _BYTE) -> Symbol:
    return Scalar(trace.builder.load(ir.Bytes(dtype_of(trace, cls)), as_index(trace, address)))


@FORMS.of(addresses.matches)
def _matches(trace: Trace, address: Symbol, ranges: Symbol) -> Symbol:
    bounds: Any = sequences.constant_of(trace, ranges, "a set of bytes to look for")
    buffer = ir.Matches(tuple((int(low), int(high)) for low, high in bounds))
    return Scalar(trace.builder.load(buffer, as_index(trace, address)))


@FORMS.of(addresses.sieve)
def _sieve(trace: Trace, address: Symbol, tables: Symbol, depth: Symbol) -> Symbol:
    tables = present(trace, tables)
    assert isinstance(tables, Array) and isinstance(tables.storage, ir.Array)
    size: Any = sequences.constant_of(trace, depth, "the depth of a sieve")
    return Scalar(trace.builder.load(ir.Sieve(tables.storage, size), as_index(trace, address)))


@FORMS.of(intrinsics.call_apart)
def _call_apart(trace: Trace, function: Symbol, classes: Symbol, *numbers: Symbol) -> Symbol:
    assert isinstance(function, Known)
    operands = tuple(as_scalar(trace, number).value for number in numbers)
    types = tuple(dtype_of(trace, cls) for cls in sequences.items_of(trace, classes))
    results = tuple(map(ir.Value, types))
    subroutine = ir.Subroutine(function.value, tuple(operand.type for operand in operands), types)
    trace.builder.append(ir.Call(results, subroutine, operands, trace.builder.location))
    return Tuple(tuple(map(Scalar, results)))


@FORMS.of(addresses.store)
def _store(trace: Trace, data: Symbol, offset: Symbol, word: Symbol) -> Symbol:
    assert isinstance(data, Array) and isinstance(data.storage, Address) and isinstance(word, Scalar)
    memory = trace.contents(data.storage)
    assert isinstance(memory, Memory)
    start = trace.op("add", data.offset, as_index(trace, offset))
    for place in range(word.type.dtype.itemsize):  # compilers merge these into one store
        byte = cast(trace, Scalar(trace.op("shr", word.value, constant(word.type, 8 * place))), Type.U8)
        trace.builder.store(memory.local, trace.op("add", start, int64(place)), byte.value)
    return NONE
