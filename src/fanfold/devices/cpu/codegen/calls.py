"""Both sides of a Call. A subroutine's frame follows its caller's, and holds its operands and results."""

from __future__ import annotations

from collections.abc import Sequence

from fanfold.compiler import ir
from fanfold.devices.cpu import frame
from fanfold.devices.cpu.codegen.gang import Collector, Gang, from_memory, to_memory
from fanfold.devices.cpu.codegen.words import Word, stored_element


def run_call(gang: Gang, call: ir.Call) -> None:
    if gang.width == 1 or gang.varying.isdisjoint(call.results):
        gang.words.update(zip(call.results, _call(gang, call), strict=True))
        return
    collectors = [Collector(gang, result.type) for result in call.results]
    with gang.serially(call.operands) as (single, lane):
        for collector, word in zip(collectors, _call(single, call), strict=True):
            collector.set(lane, word)
    gang.words.update(zip(call.results, [collector.vector() for collector in collectors], strict=True))


def _call(gang: Gang, call: ir.Call) -> list[Word]:
    code, routine, symbol = gang.code, gang.routine, frame.link_to(call.subroutine)
    code.module.globals[symbol] = f"@{symbol} = global ptr null"
    own_slots, line = (
        Word(code, "ptr", 0, f"@{frame.FRAME_SLOTS}").load("i64"),
        frame.CACHE_LINE // frame.SLOT,
    )
    memory = routine.frame.slot((own_slots + (line - 1)) & -line)
    put(memory, call.operands, [*map(gang.word, call.operands)])
    entry = Word(code, "ptr", 0, f"@{symbol}").load("ptr")
    status = code.value("i32", 0, f"call i32 {entry.text}({memory}, {routine.cancel})")
    with code.when(status.ne(frame.Status.DONE), likely=False):
        code.give(status)
    return take(memory, call.results)


def put(memory: Word, values: Sequence[ir.Value], words: Sequence[Word]) -> None:
    for slot, (value, word) in enumerate(zip(values, words, strict=True)):
        memory.slot(slot).store(to_memory(word, value.type))


def take(memory: Word, values: Sequence[ir.Value]) -> list[Word]:
    return [
        from_memory(memory.slot(slot).load(stored_element(value.type)), value.type)
        for slot, value in enumerate(values)
    ]
