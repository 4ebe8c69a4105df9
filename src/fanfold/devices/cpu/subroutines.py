"""The library's subroutines as object code. Each is compiled once, for all the kernels that call it."""

from __future__ import annotations

import functools
import sys

from fanfold import disk_cache
from fanfold.compiler import ir
from fanfold.devices.cpu import frame
from fanfold.devices.cpu.targets import Target
from fanfold.native import jit

ENTRY = "subroutine"


@functools.cache
def loaded(subroutine: ir.Subroutine, target: Target) -> jit.Library:
    # Python's version stands for that of Unicode.
    versions = disk_cache.fingerprint(), sys.version, jit.host().code_name
    key = disk_cache.key_for(*versions, subroutine.name, repr(target))
    image = disk_cache.remembered(
        "support", key, lambda: jit.compile_object(_source(subroutine, target), target)
    )
    return jit.Library(image, [ENTRY, frame.FRAME_SLOTS])


def _source(subroutine: ir.Subroutine, target: Target) -> str:
    from fanfold.compiler import survey
    from fanfold.devices.cpu.codegen.calls import put, take
    from fanfold.devices.cpu.codegen.function import Module
    from fanfold.devices.cpu.codegen.gang import NOTHING_FAILS, Gang, Routine
    from fanfold.devices.cpu.codegen.memory import allocate
    from fanfold.devices.cpu.codegen.statements import run_block
    from fanfold.library.subroutines import definition_of

    parameters, body = definition_of(subroutine)
    module, layout = Module(target), frame.Layout()
    code = module.function(ENTRY, "i32", {"frame": "ptr align 64", "cancel": "ptr"})
    memory, cancel = code.parameters
    layout.reserve(max(len(parameters), len(body.outputs)))
    used = {*survey.reads(body.statements), *body.outputs}
    routine = Routine(code, memory, code.poison("ptr", 0), cancel, layout, {}, 0, used)
    storage = {local: allocate(routine, local, 1) for local in survey.locals_of(body)}
    gang = Gang(routine, 1, code.constant("i64", 0), NOTHING_FAILS, storage)
    gang.words.update(zip(parameters, take(memory, parameters), strict=True))
    put(memory, body.outputs, run_block(gang, body))
    code.do(f"ret {code.constant('i32', frame.Status.DONE)}")
    module.globals[frame.FRAME_SLOTS] = f"@{frame.FRAME_SLOTS} = constant i64 {layout.slots}"
    return str(module)
