"""Calls: of Python functions, which are inlined, of classes, and of what the front end knows itself."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from fanfold.compiler.binding import is_library
from fanfold.compiler.frontend import advice, arrays, attributes, host, rewritten_asserts, text
from fanfold.compiler.frontend.diagnostics import BadCall, Refusal
from fanfold.compiler.frontend.forms import FORMS
from fanfold.compiler.frontend.frames import run_function
from fanfold.compiler.frontend.scalars import as_scalar, cast, layout_of_scalar, present, promote
from fanfold.compiler.frontend.stand_ins import as_view, is_text
from fanfold.compiler.frontend.symbols import (
    NONE,
    Dict,
    Function,
    Generator,
    Known,
    Live,
    Method,
    NotConstant,
    OuterCell,
    Raised,
    Ref,
    Scalar,
    Struct,
    Symbol,
    Tuple,
    class_of,
    describe,
    to_python,
)  # fmt: skip
from fanfold.compiler.frontend.trace import Trace
from fanfold.compiler.intrinsics import FloatFunction, Foreign, StandIn
from fanfold.compiler.types import ScalarLayout, Type

Keywords = Mapping[str, Symbol]

_ERRSTATE_WRAPPER = np.errstate()(lambda: None).__code__
_FOREIGN_PACKAGES = {"numpy", "scipy", "pandas", "random", "statistics", "json", "re", "logging"}
# Called at once if their arguments are constants.
_PURE_OWNERS = {"str", "float", "dtype", "frozenset", "bytes"}
_PURE = {
    np.dtype, np.finfo, np.iinfo, np.result_type, np.promote_types, np.issubdtype, np.can_cast, issubclass,
    ord, chr, frozenset, complex, np.datetime64, np.timedelta64,
}  # fmt: skip
_PURE_NAMES = {"date.fromisoformat", "datetime.fromisoformat", "time.fromisoformat", "Timestamp", "Timedelta"}
_PURE_MATH = {"factorial", "comb", "perm"}


def call(trace: Trace, callee: Symbol, arguments: Sequence[Symbol], keywords: Keywords) -> Symbol:
    match callee := present(trace, callee):
        case Known(value) | Live(value) if explained := rewritten_asserts.explain(trace, value, arguments):
            return explained
        case Function():
            return _call_function(trace, callee, arguments, keywords)
        case Method(function, receiver):
            return call(trace, function, (receiver, *arguments), keywords)
        case Known():
            return _call_known(trace, callee, arguments, keywords)
        case Live(FunctionType()):
            return _call_real_function(trace, callee, arguments, keywords)
        case Live(functools.partial()):
            function, first, named = (
                attributes.get_attribute(trace, callee, name) for name in ("func", "args", "keywords")
            )
            assert isinstance(first, Tuple) and isinstance(named, Dict)
            return call(trace, function, (*first.items, *arguments), {**named.entries, **keywords})
    if not isinstance(inspect.getattr_static(class_of(callee), "__call__", None), FunctionType):
        raise Refusal(f"a call of {describe(callee)}", "A compiled mapper can call plain Python functions.")
    return call(trace, attributes.get_as_object(trace, callee, "__call__"), arguments, keywords)


def _call_known(trace: Trace, callee: Known, arguments: Sequence[Symbol], keywords: Keywords) -> Symbol:
    value = callee.value
    if isinstance(value, FloatFunction):
        return arrays.elementwise(trace, functools.partial(_call_float_function, trace, value), *arguments)
    if not callable(value):
        raise Refusal(f"a call of {describe(callee)}", "It is not a function.")
    if isinstance(value, np.ufunc) and value.signature is None:
        return _call_ufunc(trace, value, arguments, keywords)
    if value in FORMS:
        return _call_form(trace, value, arguments, keywords)
    if value in trace.overloads:
        return _call_overload(trace, value, arguments, keywords)
    if _is_pure(value):
        try:
            return host.from_constant(
                trace, value(*map(to_python, arguments), **to_python(Dict.of(dict(keywords))))
            )
        except NotConstant:
            is_method = getattr(value, "__qualname__", "") not in _PURE_NAMES
            if is_method and arguments and is_text(receiver := present(trace, arguments[0])):
                method = attributes.get_attribute(trace, as_view(trace, receiver), value.__name__)
                return call(trace, method, arguments[1:], keywords)
        except (TypeError, ValueError) as error:
            raise Refusal(f"this call of {value.__name__}() ({error})") from None
    elif isinstance(value, FunctionType):
        return _call_real_function(trace, callee, arguments, keywords)
    elif isinstance(value, type) and (instance := _construct(trace, value, arguments, keywords)):
        return instance
    raise _unknown(value)


def _is_pure(function: Any) -> bool:
    owner, _, name = getattr(function, "__qualname__", "").rpartition(".")
    is_math = getattr(function, "__module__", None) == "math" and name in _PURE_MATH
    if getattr(function, "__qualname__", "") in _PURE_NAMES:
        return (function.__module__ or "pandas").startswith("pandas")  # built-in methods have no module
    return function in _PURE or is_math or (owner in _PURE_OWNERS and not isinstance(function, FunctionType))


def _unknown(function: Any) -> Refusal:
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", type(function).__name__)
    owner = getattr(function, "__self__", None)
    module = getattr(function, "__module__", None) or type(owner).__module__
    prefix = {"numpy": "np.", "numpy.linalg": "np.linalg.", "math": "math."}.get(module, "")
    return Refusal(f"a call of {prefix}{name}()", advice.instead_of_call(module, name))


def _call_form(trace: Trace, function: Any, arguments: Sequence[Symbol], keywords: Keywords) -> Symbol:
    form: Callable[..., Symbol] = FORMS[function]
    try:
        return form(trace, *arguments, **keywords)
    except TypeError:
        try:
            inspect.signature(form).bind(trace, *arguments, **keywords)
        except TypeError as mismatch:
            raise BadCall(f"{function.__name__}() in a compiled mapper: {mismatch}") from None
        raise


def _call_overload(trace: Trace, function: Any, arguments: Sequence[Symbol], keywords: Keywords) -> Symbol:
    replacement = trace.overloads[function]
    if isinstance(replacement, FunctionType):
        traced = _function_of(trace, Known(replacement))
        return _call_function(trace, traced, arguments, keywords, getattr(function, "__name__", None))
    return call(trace, Known(replacement), arguments, keywords)


def _call_float_function(trace: Trace, function: FloatFunction, *arguments: Symbol) -> Symbol:
    scalars = [as_scalar(trace, argument) for argument in arguments]
    floats = [
        ScalarLayout(Type.F64, each.weak)
        if each.type.bits > 16 and each.type.is_integer
        else layout_of_scalar(each)
        for each in scalars
    ]
    common = functools.reduce(promote, floats, ScalarLayout(Type.BOOL, True))
    type = Type.F32 if common.type is Type.F32 else Type.F64
    result = trace.call(Known(function.scalar), *(cast(trace, argument, type) for argument in arguments))
    return cast(trace, result, type, weak=common.weak)


def _call_ufunc(trace: Trace, ufunc: np.ufunc, arguments: Sequence[Symbol], keywords: Keywords) -> Symbol:
    key: Any = ufunc if ufunc in FORMS or ufunc in trace.overloads else _foreign_key(trace, ufunc)
    if keywords or len(arguments) != ufunc.nin:
        name = f"{'np' if key is ufunc else key.module}.{ufunc.__name__}"
        raise BadCall(f"{name}() takes {ufunc.nin} arguments in a compiled mapper, by position")

    def of_scalars(*operands: Symbol) -> Symbol:
        scalars = [as_scalar(trace, operand) for operand in operands]
        if all(scalar.weak for scalar in scalars):
            operands = tuple(cast(trace, scalar, scalar.type) for scalar in scalars)
        result = (_call_form if ufunc in FORMS else _call_overload)(trace, key, operands, {})
        return cast(trace, result, result.type) if isinstance(result, Scalar) else result

    return arrays.elementwise(trace, of_scalars, *arguments)


def _foreign_key(trace: Trace, ufunc: np.ufunc) -> Foreign:
    keys = [key for key in trace.overloads if isinstance(key, Foreign)]
    for key in keys:
        if key.find() is ufunc:
            return key
    for module in {key.module for key in keys}:
        if Foreign(module, ufunc.__name__).find() is ufunc:
            names = ", ".join(sorted(key.name for key in keys if key.module == module))
            raise Refusal(
                f"a call of {module}.{ufunc.__name__}()", f"Of that module, a compiled mapper has {names}."
            )
    raise _unknown(ufunc)


def _call_real_function(
    trace: Trace, real: Known | Live, arguments: Sequence[Symbol], keywords: Keywords
) -> Symbol:
    if real.value.__code__ is _ERRSTATE_WRAPPER:  # compiled code has no floating-point warnings to silence
        return call(trace, attributes.get_attribute(trace, real, "__wrapped__"), arguments, keywords)
    if real.value.__globals__.get("__name__", "").partition(".")[0] in _FOREIGN_PACKAGES:
        raise _unknown(real.value)
    return _call_function(trace, _function_of(trace, real), arguments, keywords)


def _function_of(trace: Trace, real: Known | Live, *, is_fixed: bool = False) -> Function:
    def read(key: str, name: str) -> Symbol:
        if is_fixed:
            return host.from_constant(trace, getattr(real.value, name))
        return host.member(trace, real, key, operator.attrgetter(name))

    code: CodeType = real.value.__code__
    closure = Tuple(tuple(OuterCell(real, index) for index in range(len(code.co_freevars))))
    function = Function(code, real, closure)
    # Without defaults now, a call that works needs none, so it does not matter if some appear later.
    if real.value.__defaults__:
        defaults = read(".defaults", "__defaults__")
        function = dataclasses.replace(function, defaults=defaults)  # type: ignore[arg-type]
    if real.value.__kwdefaults__:
        defaults = read(".keyword_defaults", "__kwdefaults__")
        function = dataclasses.replace(function, keyword_defaults=defaults)  # type: ignore[arg-type]
    return function


def _call_function(
    trace: Trace, function: Function, arguments: Sequence[Symbol], keywords: Keywords, name: str | None = None
) -> Symbol:
    variables = _bind(function, arguments, keywords, name)
    if function.code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise Refusal("an async function", "Use a plain def.")
    if function.code.co_flags & inspect.CO_GENERATOR:
        return Generator(function, Dict.of(variables), trace.allocate(NONE))
    return run_function(trace, function, variables)


def _bind(
    function: Function, arguments: Sequence[Symbol], keywords: Keywords, name: str | None = None
) -> dict[str, Symbol]:
    code = function.code
    count = code.co_argcount
    names = code.co_varnames[: count + code.co_kwonlyargcount]
    extras = iter(code.co_varnames[len(names) :])
    title = "the lambda" if code.co_name == "<lambda>" and not name else f"{name or code.co_name}()"
    variables = dict(zip(names[:count], arguments, strict=False))
    if code.co_flags & inspect.CO_VARARGS:
        variables[next(extras)] = Tuple(tuple(arguments[count:]))
    elif len(arguments) > count:
        raise BadCall(
            f"{title} takes {count} positional argument{'s' * (count != 1)}, but is given {len(arguments)}"
        )
    unknown = {}
    for key, value in keywords.items():
        if key not in names[code.co_posonlyargcount :]:
            unknown[key] = value
        elif key in variables:
            raise BadCall(f"{title} is given {key!r} twice, by position and by name")
        else:
            variables[key] = value
    if code.co_flags & inspect.CO_VARKEYWORDS:
        variables[next(extras)] = Dict.of(unknown)
    elif unknown:
        raise BadCall(
            f"{title} has no parameter {next(iter(unknown))!r} (it has {', '.join(names) or 'none'})"
        )
    positional_defaults = zip(reversed(names[:count]), reversed(function.defaults.items), strict=False)
    variables = {**dict(positional_defaults), **function.keyword_defaults.entries, **variables}
    if missing := [each for each in names if each not in variables]:
        raise BadCall(f"{title} is given no value for {', '.join(map(repr, missing))}")
    return variables


def _construct(trace: Trace, cls: Any, arguments: Sequence[Symbol], keywords: Keywords) -> Symbol | None:
    if issubclass(cls, BaseException):
        shown = arguments[0] if len(arguments) == 1 else Tuple(tuple(arguments)) if arguments else Known("")
        return Raised(cls, text.as_text(text.formatted(trace, shown)))

    def fields_from(constructor: Any) -> dict[str, Symbol]:
        # A NamedTuple's constructor does not say that it is the library's.
        function = _function_of(trace, Known(constructor), is_fixed=is_library(cls.__module__))
        variables = _bind(function, (NONE, *arguments), keywords, cls.__name__)
        return {name: variables[name] for name in constructor.__code__.co_varnames[1 : len(variables)]}

    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        if not cls.__new__.__module__.startswith("namedtuple_"):  # a subclass's own
            return call(
                trace,
                attributes.get_attribute(trace, Known(cls), "__new__"),
                (Known(cls), *arguments),
                keywords,
            )
        return Tuple(tuple(fields_from(cls.__new__).values()), cls)
    if issubclass(cls, StandIn):
        return Struct(cls, Dict.of(fields_from(cls.__init__)))
    if cls.__new__ is not object.__new__ or cls.__module__.partition(".")[0] in _FOREIGN_PACKAGES:
        return None
    instance = Ref(trace.allocate(Dict((), ())), cls)
    if cls.__init__ is not object.__init__:
        call(trace, attributes.get_as_object(trace, instance, "__init__"), arguments, keywords)
    return instance
