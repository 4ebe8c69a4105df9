"""`dataclasses.dataclass`, for modules that load with a job: the same classes, made five times sooner.

The standard decorator compiles up to six methods for each class, and a job loads two hundred classes.
Here it only collects the fields. The methods are closures, or copies of code that many classes share.
"""

from __future__ import annotations

import dataclasses
import functools
import operator
import reprlib
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

__all__ = ["dataclass"]

_Fields = Sequence[dataclasses.Field[Any]]
_Methods = dict[str, Any]

_MISSING = dataclasses.MISSING


def _dataclass(cls: Any = None, /, **options: bool) -> Any:
    return functools.partial(_made, **options) if cls is None else _made(cls)


def _made(cls: Any, *, frozen: bool = False, eq: bool = True, repr: bool = True, slots: bool = False) -> Any:
    own = dict(vars(cls))
    cls.__doc__ = cls.__doc__ or cls.__name__  # or one would be written from the signature, slowly
    cls.__init__ = lambda self: None  # for now: Python 3.14.1 expects a function
    inherits = frozen and hasattr(cls, "__dataclass_fields__")
    cls = dataclasses.dataclass(cls, init=False, repr=False, eq=False, frozen=inherits, slots=slots)
    cls.__dataclass_params__.frozen = frozen
    fields = dataclasses.fields(cls)
    methods: _Methods = {"__init__": _initialiser(cls, fields, frozen)}
    if repr:
        methods["__repr__"] = _repr
    if eq:
        methods |= _comparing(fields, frozen)
    if frozen:
        methods |= {"__setattr__": _refuse_change, "__delattr__": _refuse_change}
    if frozen and slots:
        methods["__reduce__"] = _reduce
    for name, method in methods.items():
        if own.get(name) is None:
            setattr(cls, name, method)
    return cls


if TYPE_CHECKING:
    from dataclasses import dataclass
else:
    dataclass = _dataclass


def _initialiser(cls: type, fields: _Fields, frozen: bool) -> Callable[..., None]:
    if not all(each.init and not each.kw_only for each in fields):
        raise TypeError(f"{cls.__name__} needs dataclasses.dataclass: not all its fields are positional")
    factories = [each.default_factory for each in fields]
    code = _template(tuple(each is not _MISSING for each in factories), frozen, hasattr(cls, "__post_init__"))
    names = {f"field{place}": each.name for place, each in enumerate(fields)}

    def renamed(items: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(map(names.get, items, items))

    code = code.replace(
        co_varnames=renamed(code.co_varnames),
        co_names=renamed(code.co_names),
        co_consts=renamed(code.co_consts),
        co_qualname=f"{cls.__qualname__}.__init__",
    )
    scope = {"__name__": __name__, "_set": object.__setattr__, "_factories": factories, "_MISSING": _MISSING}
    defaults = [each.default for each in fields if not each.default is each.default_factory is _MISSING]
    return FunctionType(code, scope, "__init__", tuple(defaults) or None)


@functools.cache
def _template(has_factory: tuple[bool, ...], frozen: bool, has_post_init: bool) -> CodeType:
    """An `__init__` for fields that are named field0, field1 and so on."""
    names = [f"field{place}" for place in range(len(has_factory))]
    lines = [f"def __init__(self, {', '.join(names)}):"]
    for place, name in enumerate(names):
        value = f"_factories[{place}]() if {name} is _MISSING else {name}" if has_factory[place] else name
        lines.append(f"_set(self, {name!r}, {value})" if frozen else f"self.{name} = {value}")
    lines.append("self.__post_init__()" if has_post_init else "pass")
    module = compile("\n    ".join(lines), "<dataclass>", "exec")
    return next(each for each in module.co_consts if isinstance(each, CodeType))


def _comparing(fields: _Fields, frozen: bool) -> _Methods:
    key = operator.attrgetter("__class__", *(each.name for each in fields if each.compare))

    def __eq__(self: object, other: object) -> Any:
        return key(self) == key(other) if other.__class__ is self.__class__ else NotImplemented

    def __hash__(self: object) -> int:
        return hash(key(self))

    return {"__eq__": __eq__, "__hash__": __hash__ if frozen else None}


@reprlib.recursive_repr()
def _repr(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in dataclasses.fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"


def _refuse_change(self: object, name: str, value: object = None) -> None:
    raise dataclasses.FrozenInstanceError(f"cannot change the field {name!r}")


def _reduce(self: Any) -> tuple[type, tuple[Any, ...]]:
    return type(self), tuple([getattr(self, name) for name in self.__match_args__])
