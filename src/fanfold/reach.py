"""What a function depends on: the user's code that it can reach, and the values that this code names.

Code that is installed, fanfold's included, is known by its name alone.
"""

from __future__ import annotations

import contextlib
import copyreg
import dataclasses
import dis
import functools
import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterator
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.snapshot import Snapshot
from fanfold.dlpack import is_on_gpu, to_host

_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
_PADDING = frozenset({"NOP", "EXTENDED_ARG"})
_GLOBAL_LOADS = frozenset({"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"})
_CHUNK_BYTES = 1 << 24


class Binding(NamedTuple):
    """A value that the user's code names. The owner is its module or class, if it has one."""

    label: str
    value: Any
    owner: ModuleType | type | None
    name: str
    digest: bytes


def is_users(module_name: object) -> bool:
    """Whether a module is the user's own, rather than part of Python, of fanfold or of what is installed."""
    if not isinstance(module_name, str):
        return True
    if module_name.partition(".")[0] == "fanfold":
        return False
    module = sys.modules.get(module_name)
    if module is None or module_name == "__main__":
        return module_name not in sys.stdlib_module_names
    file = vars(module).get("__file__")
    if not isinstance(file, str):
        spec = vars(module).get("__spec__")
        return spec is None or (
            spec.origin is None and not any(map(_is_installed, vars(module).get("__path__", ())))
        )
    return file.endswith((".py", ".pyc")) and not _is_installed(file)


@functools.lru_cache(maxsize=1024)
def _is_installed(path: str) -> bool:
    folders = path.split(os.sep)
    in_python = path.startswith(sysconfig.get_path("stdlib") + os.sep)
    return in_python or "site-packages" in folders or "dist-packages" in folders


class Reach:
    """Give `digest` each root, and then ask for the `bindings`.

    Equal digests mean equal code and data, in any process. Names that code reads are not part of its digest:
    each is a binding with its own. Without `contents`, bulk data is passed over and digests mean nothing.
    """

    def __init__(self, *, contents: bool) -> None:
        self._contents = contents
        self._digests: dict[int, tuple[Any, bytes]] = {}  # an object is kept so that its id stays its own
        self._depth = 0
        self._named: dict[tuple[int, str], tuple[str, Any, ModuleType | type | None]] = {}
        self._modules: list[ModuleType] = []
        self._attributes: dict[str, None] = {}
        self.definitions: list[type | FunctionType] = []  # the user's, in the order met

    def digest(self, value: Any) -> bytes:
        if type(value) in _ATOMS:
            return _hashed([_atom(value)])
        if isinstance(value, Snapshot):
            return self.digest(value.value)
        if id(value) not in self._digests:
            self._digests[id(value)] = value, b"cycle %d" % self._depth
            self._depth += 1
            self._digests[id(value)] = value, _hashed(self._parts(value))
            self._depth -= 1
        return self._digests[id(value)][1]

    def bindings(self) -> list[Binding]:
        found: dict[tuple[int, str], Binding] = {}
        while True:
            # Which object an attribute is read from is not known, so any module that has it may be the one.
            for module in self._modules:
                for name in self._attributes:
                    self._name_global(vars(module), name)
            if len(found) == len(self._named):
                return list(found.values())
            for key, (label, value, owner) in list(self._named.items())[len(found) :]:
                found[key] = Binding(label, value, owner, key[1], self.digest(value))

    def _name_global(self, namespace: dict[str, Any], name: str) -> None:
        if name in namespace and not name.startswith("__"):
            value = namespace[name]
            module = sys.modules.get(namespace.get("__name__", ""))
            owner = module if module is not None and vars(module) is namespace else None
            kind = "function" if isinstance(value, FunctionType) else "global"
            self._named.setdefault((id(namespace), name), (f"the {kind} {name}", value, owner))

    def _parts(self, value: Any) -> Iterator[Any]:
        kind = type(value)
        if kind in (list, tuple):
            yield kind.__name__.encode()
            if not _ATOMS.issuperset(map(type, value)):
                yield from map(self.digest, value)
            elif self._contents:
                yield from map(_atom, value)
        elif kind in (dict, MappingProxyType):
            yield from (b"dict", self.digest(list(value)), self.digest(list(value.values())))
        elif kind in (set, frozenset):
            yield b"set"
            if not _ATOMS.issuperset(map(type, value)):
                yield from sorted(map(self.digest, value))
            elif self._contents:
                yield from sorted(map(_atom, value))
        elif kind in (np.ndarray, np.memmap) or isinstance(value, np.generic):
            yield b"scalar" if isinstance(value, np.generic) else b"array"
            yield from self._of_array(np.asarray(value))
        elif self._contents and is_on_gpu(value):
            yield from self._parts(to_host(value))
        else:
            yield from map(self.digest, self._members(value))

    def _of_array(self, array: NDArray[Any]) -> Iterator[Any]:
        yield self.digest(array.shape)
        if array.dtype.names is not None:  # field by field, because padding holds anything
            for name in array.dtype.names:
                yield from (_atom(name), _hashed(self._of_array(array[name])))
        elif array.dtype.hasobject:
            yield self.digest(array.ravel().tolist())
        elif self._contents:
            dtype = array.dtype.newbyteorder("<")
            yield from (dtype.str.encode(), _content_of(array, dtype))

    def _members(self, value: Any) -> tuple[Any, ...]:
        match value:
            case FunctionType():
                return self._of_function(value)
            case CodeType():
                return _of_code(value)
            case type():
                return self._of_class(value)
            case ModuleType():
                if is_users(value.__name__):
                    self._modules.append(value)
                return "module", value.__name__
            case MethodType():
                return value.__func__, value.__self__
            case staticmethod() | classmethod():
                return type(value), value.__func__
            case property():
                return value.fget, value.fset
            case functools.cached_property():
                return (value.func,)
            case functools._lru_cache_wrapper():
                return (value.__wrapped__,)
            case range():
                return "range", value.start, value.stop, value.step
            case memoryview():
                return (np.asarray(value),)
        if dataclasses.is_dataclass(value) and type(value).__module__.startswith("fanfold."):
            # Leaving out defaults lets a later release add a field.
            fields = [(each, getattr(value, each.name)) for each in dataclasses.fields(value) if each.compare]
            return type(value), {each.name: item for each, item in fields if item is not each.default}
        return type(value), _state_of(value)

    def _of_function(self, function: FunctionType) -> tuple[Any, ...]:
        code, namespace = function.__code__, function.__globals__
        closure = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # not yet assigned
                closure[name] = cell.cell_contents
        if not is_users(namespace.get("__name__")):
            package = namespace["__name__"].partition(".")[0]
            return package, function.__name__, None if package == "fanfold" else closure
        self.definitions.append(function)
        for name, value in closure.items():
            label = f"the variable {name} of {function.__name__}()"
            self._named[id(function), name] = label, value, None
        for inner in _nested(code):
            self._attributes.update(dict.fromkeys(inner.co_names))
            for instruction in dis.get_instructions(inner):
                if instruction.opname in _GLOBAL_LOADS:
                    self._name_global(namespace, instruction.argval)
        return code, function.__defaults__, function.__kwdefaults__, vars(function)

    def _of_class(self, cls: type) -> tuple[Any, ...]:
        if not is_users(cls.__module__):
            return cls.__module__.partition(".")[0], cls.__name__
        self.definitions.append(cls)
        for name, value in vars(cls).items():
            # Of the names that Python and its library reserve, only methods say how the class behaves.
            is_reserved = name.startswith("_abc_") or (name.startswith("_") and name.endswith("_"))
            is_method = isinstance(value, FunctionType) and not name.startswith("__annotate")
            if is_method or not is_reserved:
                self._named[id(cls), name] = f"{cls.__name__}.{name}", value, cls
        return cls.__name__, cls.__bases__


def _hashed(parts: Any) -> bytes:
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(b"%d:" % len(part))
        hasher.update(part)
    return hasher.digest()


def _atom(value: Any) -> bytes:
    if isinstance(value, str):
        return b"s" + value.encode(errors="surrogatepass")
    if isinstance(value, bytes):
        return b"b" + value
    return (hex(value) if type(value) is int else repr(value)).encode()


def _content_of(array: NDArray[Any], dtype: np.dtype[Any]) -> bytes:
    """A hash of the elements in C order, however they lie in memory."""
    hasher = hashlib.sha256()
    if array.nbytes:
        array = np.atleast_1d(array)
        step = max(_CHUNK_BYTES * len(array) // array.nbytes, 1)
        for start in range(0, len(array), step):
            hasher.update(
                np.ascontiguousarray(array[start : start + step], dtype).reshape(-1).view(np.uint8).data
            )
    return hasher.digest()


def _state_of(value: Any) -> Any:
    """What pickle would keep of an object. None for one that it refuses, such as a lock or an open file."""
    try:
        reduce: Any = copyreg.dispatch_table.get(type(value))
        reduced = reduce(value) if reduce else value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return reduced
        maker, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
        return maker, arguments, state, list(items or ()), list(pairs or ())
    except RecursionError:
        raise
    except Exception:
        return None


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _of_code(code: CodeType) -> tuple[Any, ...]:
    """Its instructions, without what comments, layout, docstrings and the names of locals decide."""
    bytecode = dis.Bytecode(code)
    kept: list[dis.Instruction] = []
    numbers = {}
    for instruction in bytecode:
        numbers[instruction.offset] = len(kept)
        if instruction.opname not in _PADDING:
            kept.append(instruction)

    def operand(instruction: dis.Instruction) -> Any:
        if instruction.opcode in dis.hasconst:
            return code.co_consts[instruction.arg or 0]
        if instruction.opcode in dis.hasjrel:
            return numbers[instruction.argval]
        return instruction.argrepr if instruction.opcode in dis.hasname else instruction.arg

    handlers = [
        (numbers[entry.start], numbers.get(entry.end), numbers[entry.target])
        for entry in bytecode.exception_entries  # type: ignore[attr-defined]
    ]
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    starred = code.co_flags & 0b1100
    return parameters, code.co_argcount, starred, [(each.opname, operand(each)) for each in kept], handlers
