"""An exception on its way home from a worker process or a rank."""

from __future__ import annotations

import traceback
from typing import Any

from fanfold.devices.python.shipping import Shared


class RemoteTraceback(Exception):
    """The cause of an exception from a worker: its traceback there."""

    def __str__(self) -> str:
        return f"in a worker process:\n{self.args[0]}"


def packed_exception(error: BaseException, shared: Shared) -> bytes:
    """It keeps its class, and as much else as can be pickled."""
    text = "".join(traceback.format_exception(error)).rstrip()

    def copy_of(value: Any) -> Any:
        try:
            return shared.loads_reply(shared.dumps_reply((value,)))
        except Exception:
            return None

    def kept(value: Any) -> Any:
        return value if copy_of(value) else repr(value)

    # Unpickling calls the class with `args`, which need not be what its __init__ takes.
    if (copy := copy_of(error)) and type(copy[0]) is type(error) and repr(copy[0].args) == repr(error.args):
        return shared.dumps_reply((error, text))
    cls = next(each for each in type(error).__mro__ if issubclass(each, BaseException) and copy_of(each))
    state = {name: kept(value) for name, value in vars(error).items()}
    return shared.dumps_reply(((cls, tuple(map(kept, error.args)), state), text))


def unpacked_exception(data: bytes, shared: Shared) -> BaseException:
    error: BaseException
    sent, text = shared.loads_reply(data)
    if isinstance(sent, BaseException):
        error = sent
    else:
        cls, arguments, state = sent
        builtin = next(each for each in cls.__mro__ if each.__module__ == "builtins")
        error = builtin.__new__(cls, *arguments)
        error.args = arguments
        vars(error).update(state)
    BaseException.__setattr__(error, "__cause__", RemoteTraceback(text))
    return error
