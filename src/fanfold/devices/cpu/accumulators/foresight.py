"""The keys that later records will have, computed early so that their entries can be fetched in time."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence

from fanfold.compiler import ir
from fanfold.devices.cpu.codegen.gang import Gang
from fanfold.devices.cpu.codegen.statements import run_block
from fanfold.devices.cpu.codegen.words import Word
from fanfold.structs import dataclass

_RECORDS_AHEAD = 128
_MOST_STATEMENTS = 16  # that are worth running twice


@dataclass(frozen=True)
class Foresight:
    position: ir.Value
    recipe: ir.Block  # whose outputs are the key

    def look(self, gang: Gang, use: Callable[[Sequence[Word]], None]) -> None:
        """Gives `use` the keys of a later gang, if the span has one."""
        first, stop = gang.first + _RECORDS_AHEAD, gang.routine.stop
        assert stop is not None
        with gang.code.when(first.le(stop - gang.width), likely=True):
            later = Gang(gang.routine, gang.width, first, gang.escape, {}, gang.varying, gang.mask_bits)
            later.count_from(self.position, first)
            use(run_block(later, self.recipe))


def foresight_for(kernel: ir.Kernel, dictionary: ir.Dictionary) -> Foresight | None:
    """None unless a record has one key, made by a little arithmetic on loads that no check guards."""
    body = kernel.body
    interns = [
        each for each in ir.walk(body) if isinstance(each, ir.Intern) and each.dictionary is dictionary
    ]
    if len(interns) != 1 or not any(each is interns[0] for each in _outside_loops(body)):
        return None
    opening = itertools.takewhile(lambda each: isinstance(each, ir.Op | ir.Load), body.statements)
    loads = [each for each in opening if isinstance(each, ir.Load) and isinstance(each.buffer, ir.Array)]
    wanted = set(interns[0].values)
    recipe: list[ir.Statement] = []
    for each in reversed([*_outside_loops(body)]):
        if (isinstance(each, ir.Op) or each in loads) and not wanted.isdisjoint(ir.results_of(each)):
            recipe.insert(0, each)
            wanted = wanted.difference(ir.results_of(each)).union(ir.operands_of(each))
    given = {kernel.position, *kernel.arguments}
    if len(recipe) > _MOST_STATEMENTS or not all(
        isinstance(each, ir.Constant) or each in given for each in wanted
    ):
        return None
    return Foresight(kernel.position, ir.Block(tuple(recipe), interns[0].values))


def _outside_loops(block: ir.Block) -> Iterator[ir.Statement]:
    for statement in block.statements:
        yield statement
        if isinstance(statement, ir.If):
            for arm in ir.blocks_of(statement):
                yield from _outside_loops(arm)
