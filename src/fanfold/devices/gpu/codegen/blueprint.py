"""All that is decided about a kernel before its source is written. The host and the source both follow it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from fanfold.compiler import ir, survey
from fanfold.compiler.interpreter import all_stop
from fanfold.devices.gpu.codegen import fetching
from fanfold.devices.gpu.codegen.dialects import CUDA, OPENCL
from fanfold.devices.gpu.codegen.needs import needs_of
from fanfold.devices.gpu.codegen.sinks import Hardware, Shape, Sink
from fanfold.devices.gpu.codegen.spreads import InnerSinks, shared_words, team_spreads
from fanfold.devices.gpu.codegen.statements import is_polled
from fanfold.devices.gpu.codegen.status import Reports
from fanfold.devices.gpu.codegen.storage import Home, plan_storage
from fanfold.devices.gpu.codegen.uniforms import Uniforms
from fanfold.devices.gpu.drivers.protocol import Capabilities

_THREADS = 256
_TEAM_THREADS = 128  # each repeats what the record does outside its Spreads

Sink_co = TypeVar("Sink_co", bound=Sink, covariant=True)


@dataclass(frozen=True)
class Variant:
    threads: int | None = None  # in a group; by default, what suits the kernel
    team: bool = False  # whether a group works on one record, if it has Spreads to share
    unrolled: bool = True  # whether a thread may fetch several records at once


class Blueprint(Generic[Sink_co]):
    def __init__(
        self,
        uniforms: Uniforms,
        capabilities: Capabilities,
        variant: Variant,
        sinks_for: Callable[[ir.Kernel, Hardware], Sequence[Sink_co]],
        inner_sinks: InnerSinks,
    ) -> None:
        self.uniforms, self.inner_sinks = uniforms, inner_sinks
        self.kernel = kernel = uniforms.kernel
        self.writing = threading.Lock()  # sinks hold on to names while a source is written
        self.needs = needs_of(kernel)
        self.uniforms_by_value = uniforms.size <= capabilities.parameter_bytes // 2

        statements = [each for block in survey.bodies_of(kernel) for each in ir.walk(block)]
        self.reports = Reports.of([each for each in statements if isinstance(each, ir.Check)])
        self.stops = len(kernel.accumulators) * all_stop(kernel.accumulators)
        endless = any(isinstance(each, ir.Loop) and each.count is None for each in ir.walk(kernel.body))
        # Whether an endless record might keep a lower one, which ends the job, from its turn.
        self.may_stall = endless and bool(self.reports.checks or self.stops)

        threads = variant.threads or (_TEAM_THREADS if variant.team else _THREADS)
        threads = min(threads, 1 << capabilities.max_threads.bit_length() - 1)
        self.storage = plan_storage(
            kernel, threads, capabilities.shared_bytes * 3 // 4, may_shrink=variant.threads is None
        )
        # A launch whose records make long texts has few of them, one to a thread.
        makes_text = bool(self.storage.at(Home.ADDRESSED))
        self.team_spreads = team_spreads(kernel) if variant.team and not makes_text else []
        self.polls = bool(self.team_spreads) or any(map(is_polled, statements))

        threads = self.storage.threads
        taken = self.storage.bytes_at(Home.SHARED) * threads + 8 * shared_words(self.team_spreads)
        dialect = CUDA if capabilities.kind == "cuda" else OPENCL
        self.hardware = Hardware(dialect, threads, capabilities.shared_bytes - taken)
        self.sinks = sinks_for(kernel, self.hardware)

        self.is_tiled = any(sink.is_tiled for sink in self.sinks)

        may_unroll = variant.unrolled and not makes_text and not self.team_spreads
        copies = fetching.most_copies(kernel.body) if may_unroll else 0
        self.fetches = fetching.find_fetches(kernel, uniforms.fields) if copies else []
        records, self.lanes = fetching.records_and_lanes(self.fetches, copies)
        if self.is_tiled and copies:
            wanted = max(sink.records for sink in self.sinks if sink.is_tiled)
            records = self.lanes = max(self.lanes, min(wanted, copies))
        if not fetching.is_worthwhile(self.fetches, records):
            self.fetches = []
        self.shape = Shape(threads, records, bool(self.team_spreads))
