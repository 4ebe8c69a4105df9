from handmade import Sketch, i64, opcodes, statements

from fanfold.compiler import ir
from fanfold.compiler.builder import TRUE
from fanfold.compiler.passes.dead_code import remove_dead_code
from fanfold.compiler.types import Type


def swept(k):
    k.optimized()
    return remove_dead_code(k.kernel().body)


def test_a_cycle_that_nothing_reads_is_dead():
    k = Sketch()

    def body(index, used, unused):
        both = k.branch(
            k.op("lt", index, 2), lambda: [k.op("neg", used), k.op("not", unused)], lambda: [used, unused]
        )
        return [TRUE, *both]

    k.emit(k.loop(3, body, k.position, k.position)[0])
    block = swept(k)
    assert opcodes(block) == ["lt", "neg"]
    assert len(statements(block, ir.Loop)[0].carried) == len(statements(block, ir.If)[0].results) == 1


def test_a_local_that_only_feeds_itself_is_dead():
    k = Sketch()
    local = ir.Local(Type.I64, "cells", 4)
    k.loop(k.position, lambda index: k.store(local, index, k.op("add", k.load(local, i64(0)), 1)))
    assert swept(k).statements == ()


def test_a_loop_stays_if_it_may_fail_or_never_end():
    k = Sketch()
    k.loop(k.position, lambda index: k.require(k.op("lt", index, 2)))
    k.loop(None, lambda index: [k.op("lt", index, k.position)])
    assert len(statements(swept(k), ir.Loop)) == 2
