"""One variant of a kernel: the layout of its frame, and its LLVM module."""

from __future__ import annotations

from fanfold.compiler import ir, survey
from fanfold.compiler.interpreter import all_stop
from fanfold.compiler.passes.independence import loops_to_share
from fanfold.devices.cpu import frame
from fanfold.devices.cpu.accumulators import backlog
from fanfold.devices.cpu.accumulators.append import AppendRows, is_interleaved
from fanfold.devices.cpu.accumulators.dictionary import Interner
from fanfold.devices.cpu.accumulators.folds import CHUNK, KeyedFold, Pairs, TreeFold
from fanfold.devices.cpu.accumulators.foresight import foresight_for
from fanfold.devices.cpu.accumulators.keyed_floats import KeyedFloats, find_banks
from fanfold.devices.cpu.accumulators.keyed_sums import KeyedIntegers
from fanfold.devices.cpu.accumulators.least import LeastHeaps, LeastRow, stopper
from fanfold.devices.cpu.accumulators.placed import PlacedRows, has_a_row_each
from fanfold.devices.cpu.accumulators.summaries import summary_feeders
from fanfold.devices.cpu.accumulators.sums import FloatSum, IntegerSum
from fanfold.devices.cpu.accumulators.tally import Feeder
from fanfold.devices.cpu.codegen.entry import write_entry
from fanfold.devices.cpu.codegen.function import Module
from fanfold.devices.cpu.codegen.gang import ArrayWords, Routine, from_memory
from fanfold.devices.cpu.codegen.memory import allocate
from fanfold.devices.cpu.codegen.remarks import Remarks
from fanfold.devices.cpu.codegen.strips import Strip, find_strips
from fanfold.devices.cpu.codegen.sweep import Sweep, find_rows
from fanfold.devices.cpu.codegen.text import makes_text
from fanfold.devices.cpu.codegen.words import Word, stored_element
from fanfold.devices.cpu.frame import FEED, FRAME_SLOTS
from fanfold.devices.cpu.targets import Target
from fanfold.devices.cpu.variants import Variant


class Blueprint:
    """Making one is quick, and enough to use code from the cache. `source` may be called once."""

    def __init__(self, kernel: ir.Kernel, variant: Variant, target: Target) -> None:
        self.kernel, self.variant, self.target = kernel, variant, target
        folds = {place: each for place, each in enumerate(kernel.accumulators) if isinstance(each, ir.Fold)}
        self._blocks = [kernel.body, *(fold.body for fold in folds.values())]
        self.checks = [
            each for block in self._blocks for each in ir.walk(block) if isinstance(each, ir.Check)
        ]
        self._failure_slots = frame.FAILED_OPERANDS + max(
            (len(each.operands) for each in self.checks), default=0
        )
        self._layout = frame.Layout()
        self._layout.reserve(self._failure_slots)
        self.stops = all_stop(kernel.accumulators)
        endless = any(isinstance(each, ir.Loop) and each.count is None for each in ir.walk(kernel.body))
        stalls = endless and variant.width > 1 and (self.stops or self.checks)
        self.watcher = self._layout.reserve(1) if stalls else None
        self.pairs = {place: Pairs(fold, place, self._layout) for place, fold in folds.items()}
        self._interners = {
            place: Interner(each, self._layout)
            for place, each in enumerate(kernel.accumulators)
            if isinstance(each, ir.Dictionary)
        }
        self.remarks = Remarks()  # filled in by `source`
        self._summarised = summary_feeders(kernel, self._layout)
        self._strips: dict[ir.Value, Strip] = {}
        self._banks = find_banks(kernel)
        self._banked: dict[int, KeyedFloats] = {}
        self.feeders = [self._feeder(place, each) for place, each in enumerate(kernel.accumulators)]

    @property
    def symbols(self) -> list[str]:
        links = map(frame.link_to, ir.subroutines_of(self.kernel))
        return [FEED, FRAME_SLOTS, *links, *(pairs.symbol for pairs in self.pairs.values())]

    def _feeder(self, place: int, accumulator: ir.Accumulator) -> Feeder:
        layout, owners = self._layout, dict(self.kernel.owners)
        owner = self._interners[owners[place]].own(place, accumulator) if place in owners else None
        match accumulator:
            case _ if place in self._summarised:
                return self._summarised[place]
            case ir.Sum(keys=None):
                return (FloatSum if accumulator.type.is_float else IntegerSum)(accumulator, layout)
            case ir.Sum() if accumulator.type.is_float:
                if place not in self._banked:
                    places = self._banks.get(place, [place])
                    bank = KeyedFloats.bank(accumulator, len(places), owner, layout)
                    self._banked.update(zip(places, bank, strict=True))
                return self._banked[place]
            case ir.Sum():
                return KeyedIntegers(accumulator, owner, layout)
            case ir.Least(keys=None, keep=1):
                return LeastRow(accumulator, layout)
            case ir.Least():
                return LeastHeaps(accumulator, layout)
            case ir.Append():
                columns, strips = find_strips(self.kernel, place)
                self._strips.update((result, strip) for strip in strips for result in strip.results)
                if not strips and has_a_row_each(self.kernel, place):
                    return PlacedRows(accumulator, layout)
                sorts = self.variant.width > 1 and is_interleaved(self.kernel, place)
                return AppendRows(accumulator, sorts, owner, layout, columns)
            case ir.Dictionary():
                return self._interners[place]
            case ir.Fold(keys=None):
                return TreeFold(self.pairs[place], layout)
            case ir.Fold():
                return KeyedFold(accumulator, layout)

    def source(self) -> str:
        module = Module(self.target)
        for pairs in self.pairs.values():
            routine, (count,) = self._routine(module, pairs.name, "count")
            pairs.write(routine, count)
            routine.code.do("unreachable")
            write_entry(module, pairs.symbol, pairs.name)
        body, deferred = backlog.defer_lookups(self.kernel) if self._defers else (self.kernel.body, [])
        backlogs = {each.row: self._write_backlog(module, each) for each in deferred}
        routine, (start, stop) = self._routine(module, "records", "start", "stop")
        routine.sinks.update(backlogs.items())
        for each in deferred:
            for accumulator in self._family(each.intern.dictionary):
                routine.sinks.pop(accumulator, None)
        self._write_feed(routine, body, start, stop)
        routine.code.do("unreachable")
        write_entry(module, FEED, "records")
        module.globals[FRAME_SLOTS] = f"@{FRAME_SLOTS} = constant i64 {self._layout.slots}"
        return str(module)

    def _routine(self, module: Module, name: str, *integers: str) -> tuple[Routine, list[Word]]:
        pointers = {"frame": "ptr align 64", "packed": "ptr", "cancel": "ptr"}
        code = module.function(name, "i32", pointers | dict.fromkeys(integers, "i64"), "internal")
        memory, packed, cancel, *others = code.parameters
        numbers = {check: number for number, check in enumerate(self.checks)}
        used = {
            value for block in self._blocks for value in (*survey.reads(block.statements), *block.outputs)
        }
        routine = Routine(code, memory, packed, cancel, self._layout, numbers, self._failure_slots, used)
        routine.strips = self._strips
        routine.sinks.update(zip(self.kernel.accumulators, self.feeders, strict=True))
        routine.numberings.update((each.dictionary, each) for each in self._interners.values())
        with code.prologue():
            self._unpack(routine)
        return routine, others

    def _unpack(self, routine: Routine) -> None:
        slot = 0
        for parameter in self.kernel.arguments:
            routine.code.name_after(parameter.name)
            field = routine.packed.slot(slot)
            if isinstance(parameter, ir.Array):
                first = field.load("i64")
                words = [field.load("ptr"), *(field.slot(end).load("i64") - first for end in (1, 2))]
                routine.arrays[parameter] = ArrayWords(*words)
                slot += frame.ARRAY_SLOTS
            else:
                words = [from_memory(field.load(stored_element(parameter.type)), parameter.type)]
                routine.arguments[parameter] = words[0]
                slot += 1
            for word in words:
                word.invariant = True
        routine.code.name_after("")

    @property
    def _defers(self) -> bool:
        """Narrow registers take longer over a gang's keys than a record does over its own."""
        return self.variant.width == 1 and not self.variant.shares_loops and self.target.register_bits >= 256

    def _family(self, dictionary: ir.Dictionary) -> list[ir.Accumulator]:
        """It, and what it owns."""
        accumulators = self.kernel.accumulators
        owned = (place for place, owner in self.kernel.owners if accumulators[owner] is dictionary)
        return [dictionary, *(accumulators[place] for place in owned)]

    def _write_backlog(self, module: Module, deferred: backlog.Deferred) -> backlog.Backlog:
        waiting = backlog.Backlog(deferred, self._layout, copies_texts=makes_text(self.kernel.body))
        routine, (count,) = self._routine(module, waiting.name, "count")
        sinks = [routine.sinks[each] for each in self._family(deferred.intern.dictionary)]
        for sink in sinks:
            sink.begin(routine, backlog.WIDTH)
        interner = self._interners[self.kernel.accumulators.index(deferred.intern.dictionary)]
        waiting.write_gangs(routine, interner, count)
        for sink in sinks:
            sink.finish(routine)
        routine.code.do(f"ret {routine.code.constant('i32', frame.Status.DONE)}")
        return waiting

    def _write_feed(self, routine: Routine, body: ir.Block, start: Word, stop: Word) -> None:
        code, kernel, width = routine.code, self.kernel, self.variant.width
        routine.watcher, routine.remarks = self.watcher, self.remarks
        routine.shared_loops = loops_to_share(kernel) if self.variant.shares_loops else frozenset()
        routine.stop = stop
        for interner in self._interners.values():
            interner.foresight = foresight_for(kernel, interner.dictionary)
        storage = {local: allocate(routine, local, width) for local in survey.locals_of(kernel.body)}
        rows = None if self.variant.rows is None else find_rows(kernel)[self.variant.rows]
        stopped = stopper(routine, self.feeders)
        sweep = Sweep(routine, width, kernel.position, body, 0, {}, storage, rows, stopped)

        def run(start: Word, stop: Word) -> None:
            with code.when(sweep.run(start, stop), likely=False):
                code.give(frame.Status.FAILED)

        for sink in routine.sinks.values():
            sink.begin(routine, width)
        if trees := [feeder for feeder in self.feeders if isinstance(feeder, TreeFold)]:
            position = code.holding(start)
            with code.loop("chunk") as loop:
                first = position.get()
                loop.leave_unless(first.lt(stop))
                size = _largest_node(first, stop)
                for tree in trees:
                    tree.begin_chunk(routine, first, size)
                run(first, first + size)
                for tree in trees:
                    tree.finish_chunk(routine, first, size)
                position.set(first + size)
        else:
            run(start, stop)
        for sink in routine.sinks.values():
            sink.finish(routine)
        code.give(frame.Status.DONE)


def widest_gang(kernel: ir.Kernel, wanted: int) -> int:
    """A gang's keys must fit a dictionary together, and texts are appended in their final order."""
    for place, accumulator in enumerate(kernel.accumulators):
        if isinstance(accumulator, ir.Dictionary):
            wanted = min(wanted, 1 << accumulator.capacity.bit_length() - 1)
        elif isinstance(accumulator, ir.Append) and accumulator.texts and is_interleaved(kernel, place):
            return 1
    return wanted


def _largest_node(start: Word, stop: Word) -> Word:
    """The size of the largest node, up to a chunk, that starts here and ends in time."""
    fits = start.like(1 << 63) >> (stop - start).intrinsic("ctlz", flag=True)
    sizes = start | fits | CHUNK
    return sizes & -sizes
