"""Keeps a mapped file that shrinks from killing the process.

Touching a page beyond a file's end raises SIGBUS. For a guarded range, a native handler maps zeros over the
rest of the range and notes the fault, so the reader carries on and its owner reports an error. Any other
SIGBUS goes to whatever handled it before.
"""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import signal
import sys
import threading

_SLOTS = 1024
_LOW, _HIGH, _FAULTED, _SLOT_SIZE = 0, 1, 2, 3

# Linux's structures and numbers, which are the same on x86-64 and AArch64.
_SOURCE = """
%slot = type {{ i64, i64, i64 }}
%action = type {{ ptr, [16 x i64], i32, ptr }}
@slots = global [{slots} x %slot] zeroinitializer
@previous = internal global %action zeroinitializer

declare i32 @sigaction(i32, ptr, ptr)
declare i32 @raise(i32)
declare ptr @mmap(ptr, i64, i32, i32, i32, i64)

define internal void @handle(i32 %signal, ptr %info, ptr %context) nounwind {{
entry:
  %code.at = getelementptr i8, ptr %info, i64 8
  %code = load i32, ptr %code.at
  %address.at = getelementptr i8, ptr %info, i64 16
  %address = load i64, ptr %address.at
  %sent = icmp sle i32 %code, 0
  br i1 %sent, label %pass, label %search
search:
  %index = phi i64 [0, %entry], [%following, %next]
  %low.at = getelementptr %slot, ptr @slots, i64 %index, i32 0
  %high.at = getelementptr %slot, ptr @slots, i64 %index, i32 1
  %high = load atomic i64, ptr %high.at acquire, align 8
  %low = load atomic i64, ptr %low.at acquire, align 8
  %high.again = load atomic i64, ptr %high.at acquire, align 8
  %settled = icmp eq i64 %high, %high.again
  %above = icmp uge i64 %address, %low
  %below = icmp ult i64 %address, %high
  %between = and i1 %above, %below
  %inside = and i1 %between, %settled
  br i1 %inside, label %patch, label %next
next:
  %following = add i64 %index, 1
  %more = icmp ult i64 %following, {slots}
  br i1 %more, label %search, label %pass
patch:
  %faulted.at = getelementptr %slot, ptr @slots, i64 %index, i32 2
  store atomic i64 1, ptr %faulted.at seq_cst, align 8
  %page = and i64 %address, -{page}
  %start = inttoptr i64 %page to ptr
  %size = sub i64 %high, %page
  %zeros = call ptr @mmap(ptr %start, i64 %size, i32 {protection}, i32 {flags}, i32 -1, i64 0)
  %patched = icmp eq ptr %zeros, %start
  br i1 %patched, label %done, label %pass
pass:
  ; The access faults again on return. If that handler passes it back, the default action is next.
  call i32 @sigaction(i32 %signal, ptr @previous, ptr null)
  store ptr null, ptr @previous
  br i1 %sent, label %resend, label %done
resend:
  call i32 @raise(i32 %signal)
  br label %done
done:
  ret void
}}

define i32 @install() nounwind {{
entry:
  %action = alloca %action
  call i32 @sigaction(i32 {signal}, ptr null, ptr %action)
  %current = load ptr, ptr %action
  %ours = icmp eq ptr %current, @handle
  br i1 %ours, label %kept, label %replace
kept:
  ret i32 0
replace:
  store %action {{ ptr @handle, [16 x i64] zeroinitializer, i32 {action_flags}, ptr null }}, ptr %action
  %status = call i32 @sigaction(i32 {signal}, ptr %action, ptr @previous)
  ret i32 %status
}}

define i32 @locate(ptr %result) nounwind {{
  store ptr @slots, ptr %result
  ret i32 0
}}
"""
_MAP_FIXED, _MAP_NORESERVE = 0x10, 0x4000
_SA_SIGINFO, _SA_ONSTACK = 0x4, 0x0800_0000


def _source() -> str:
    return _SOURCE.format(
        slots=_SLOTS,
        page=mmap.PAGESIZE,
        protection=mmap.PROT_READ | mmap.PROT_WRITE,
        flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED | _MAP_NORESERVE,
        signal=int(signal.SIGBUS),
        action_flags=_SA_SIGINFO | _SA_ONSTACK,
    )


class _Handler:
    def __init__(self) -> None:
        from fanfold.native import jit

        library = jit.lasting(_source, "install", "locate")
        address = ctypes.c_void_p()
        library.function("locate", ctypes.c_void_p)(ctypes.byref(address))
        self.slots = (ctypes.c_uint64 * _SLOT_SIZE * _SLOTS).from_address(address.value or 0)
        self.free = list(reversed(range(_SLOTS)))
        self.install = library.function("install")


_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


@functools.cache
def _handler() -> _Handler | None:
    if sys.platform != "linux" or os.uname().machine not in ("x86_64", "aarch64"):
        return None
    return _Handler()


class Guard:
    """Covers one range at a time. It must be closed before that range is unmapped."""

    def __init__(self, handler: _Handler, index: int) -> None:
        self._free = handler.free
        self._index: int | None = index
        self._slot = handler.slots[index]
        self._slot[_FAULTED] = 0

    def cover(self, address: int, size: int) -> None:
        self._slot[_LOW] = address
        self._slot[_HIGH] = address + size + -(address + size) % mmap.PAGESIZE

    @property
    def faulted(self) -> bool:
        return self._index is not None and bool(self._slot[_FAULTED])

    def close(self) -> None:
        if self._index is not None:
            self._slot[_HIGH] = 0
            self._free.append(self._index)
            self._index = None


def new_guard() -> Guard | None:
    """None where there is no handler for this system, or if every slot is taken."""
    with _lock:
        handler = _handler()
        # Installed afresh if something else, such as faulthandler, has taken the signal since.
        if handler is None or not handler.free or handler.install():
            return None
        return Guard(handler, handler.free.pop())
