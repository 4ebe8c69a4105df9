"""A local's element that is read and then replaced, as in a swap, needs one visit from each lane."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace
from typing import NamedTuple

from fanfold.compiler import ir
from fanfold.compiler.builder import Builder


class Exchange(NamedTuple):
    load: ir.Load
    store: ir.Store


def with_exchanges(statements: list[ir.Statement], varying: Set[ir.Value]) -> list[ir.Statement | Exchange]:
    found: list[ir.Statement | Exchange] = []
    place = 0
    while place < len(statements):
        load, *stores = statements[place : place + 3]
        taken, made = (
            _exchange(load, stores) if isinstance(load, ir.Load) and load.index in varying else (1, [load])
        )
        found += made
        place += taken
    return found


def _exchange(load: ir.Load, later: list[ir.Statement]) -> tuple[int, list[ir.Statement | Exchange]]:
    """How many statements are replaced, and by what."""

    def replaces(store: ir.Store) -> bool:
        return store.buffer is load.buffer and store.index is load.index and store.value is not load.result

    match later:
        case [ir.Store() as store, *_] if replaces(store):
            return 2, [Exchange(load, store)]
        case [ir.Store() as other, ir.Store() as store] if replaces(store) and other.buffer is load.buffer:
            # The stores change places, so where they meet, the other must leave what this one put.
            builder = Builder()
            wider = max(other.index.type, store.index.type, key=lambda type: type.bits)
            meet = builder.op("eq", *(builder.convert(each.index, wider) for each in (other, store)))
            value = builder.op("select", meet, store.value, other.value)
            return 3, [Exchange(load, store), *builder.statements, replace(other, value=value)]
    return 1, [load]
