"""Python's built-in functions, in the kernel language."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, MappingView
from types import GeneratorType
from typing import Any

import numpy as np

from fanfold.compiler.intrinsics import at, fma, static, walkable
from fanfold.errors import CompileError
from fanfold.library.iterators import Count

_NOTHING = object()
_POWERS_OF_TEN = tuple(float(10**exponent) for exponent in range(23))  # those that are exact


def _itself(item: Any) -> Any:
    return item


def list_(items: Any) -> list[Any]:
    return [item for item in items]  # noqa: C416 (this is what list() compiles to)


def iter_(iterable: Any, /) -> Any:
    """A sequence becomes a generator, so that a second pass is refused and does not start afresh."""
    items = walkable(iterable)
    return items if isinstance(items, GeneratorType) else (item for item in items)


def enumerate_(iterable: Any, start: int = 0) -> Iterator[tuple[int, Any]]:
    items = walkable(iterable)
    if isinstance(items, GeneratorType):
        for item in items:
            yield start, item
            start += 1
    else:
        count = len(items)
        for index in range(count):
            yield start + index, at(items, index)
            _require_steps(count, [items])


def zip_(*sequences: Any, strict: bool = False) -> Iterator[tuple[Any, ...]]:
    first = walkable(sequences[0])
    others = [_by_place(other) for other in sequences[1:]]
    finite = [other for other in others if not isinstance(other, Count)]
    if isinstance(first, GeneratorType):
        count = 0
        for item in first:
            if finite and count >= min([len(other) for other in finite]):
                count += 1
                break
            yield item, *[other.take() if isinstance(other, Count) else other[count] for other in others]
            count += 1
    else:
        count = len(first)
        steps = range(count)
        for other in finite:
            steps = steps[: len(other)]  # unlike min(), has no branch to hide that params decide the count
        for index in steps:
            item = at(first, index)
            yield item, *[other.take() if isinstance(other, Count) else at(other, index) for other in others]
            _require_steps(len(steps), [first, *finite])
    if strict and (len(finite) < len(others) or any(len(other) != count for other in finite)):
        raise ValueError("zip() arguments have different lengths")


def _by_place(iterable: Any) -> Any:
    """What gives, at each index, the item that a loop would see there."""
    if isinstance(iterable, GeneratorType):
        return list(iterable)
    return iterable.keys() if isinstance(iterable, Mapping) else iterable


def _require_steps(count: int, sequences: list[Any]) -> None:
    """A loop's steps are counted before the first, where Python would follow a list that changes."""
    lists = [each for each in sequences if type(each) is list]
    if lists and min([len(each) for each in sequences]) != count:
        raise RuntimeError("a list changed its length inside a compiled loop over it: loop over a copy")


def next_(iterator: Any, default: Any = _NOTHING, /) -> Any:
    for item in iterator:
        return item
    if default is _NOTHING:
        raise StopIteration
    return default


def reversed_(sequence: Any) -> Any:
    items = sequence.keys() if isinstance(sequence, Mapping) else sequence
    is_in_table = isinstance(items, tuple) and not issubclass(type(items), tuple)  # and so has no slices
    return _backward(items) if is_in_table or isinstance(items, (list, MappingView)) else items[::-1]


def _backward(items: Any) -> Iterator[Any]:
    """Unlike a slice, this sees changes made on the way."""
    for index in range(len(items) - 1, -1, -1):
        yield items[index]


def map_(function: Callable[..., Any], *iterables: Any) -> Iterator[Any]:
    for items in zip(*iterables, strict=False):
        yield function(*items)


def filter_(function: Callable[[Any], Any] | None, iterable: Any) -> Iterator[Any]:
    for item in iterable:
        if item if function is None else function(item):
            yield item


def sum_(iterable: Any, /, start: Any = 0) -> Any:
    for item in iterable:
        start = start + item
    return start


def any_(iterable: Any, /) -> bool:
    for item in iterable:
        if item:
            return True
    return False


def all_(iterable: Any, /) -> bool:
    for item in iterable:
        if not item:
            return False
    return True


def min_(*values: Any, key: Callable[[Any], Any] | None = None, default: Any = _NOTHING) -> Any:
    if len(values) == 2 and key is None:
        return values[1] if values[1] < values[0] else values[0]
    return _first_extreme(values, key or _itself, default, False)


def max_(*values: Any, key: Callable[[Any], Any] | None = None, default: Any = _NOTHING) -> Any:
    if len(values) == 2 and key is None:
        return values[1] if values[1] > values[0] else values[0]
    return _first_extreme(values, key or _itself, default, True)


def _first_extreme(values: Any, key: Callable[[Any], Any], default: Any, greatest: bool) -> Any:
    best: Any = None
    for item in values[0] if len(values) == 1 else values:
        rank = key(item)
        if best is None or (rank > best[0] if greatest else rank < best[0]):
            best = rank, item
    if best is not None:
        return best[1]
    if default is _NOTHING:
        raise ValueError(f"{'max' if greatest else 'min'}() iterable argument is empty")
    return default


def sorted_(iterable: Any, /, *, key: Callable[[Any], Any] | None = None, reverse: bool = False) -> list[Any]:
    items = list(iterable)
    sort(items, key=key, reverse=reverse)
    return items


def sort(items: Any, /, *, key: Callable[[Any], Any] | None = None, reverse: bool = False) -> None:
    """Odd-even transposition: stable, and every lane makes the same moves."""
    rank, descending = key or _itself, static(reverse)
    for _ in range((len(items) + 1) // 2):
        for first in (0, 1):
            for index in range(first, len(items) - 1, 2):
                a, b = items[index], items[index + 1]
                is_out_of_order = rank(a) < rank(b) if descending else rank(b) < rank(a)
                items[index], items[index + 1] = (b, a) if is_out_of_order else (a, b)


def divmod_(a: Any, b: Any, /) -> tuple[Any, Any]:
    return a // b, a % b


def pow_(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return base**exp
    if exp < 0:
        raise ValueError("a compiled pow() with a modulus needs an exponent that is not negative")
    if mod == 0:
        raise ValueError("pow() 3rd argument cannot be 0")
    result, base = 1 % mod, base % mod
    while exp != 0:
        if exp & 1:
            result = result * base % mod
        exp, base = exp >> 1, base * base % mod
    return result


def round_(number: Any, ndigits: int | None = None) -> Any:
    is_float = isinstance(number, float | np.floating)
    if ndigits is None:
        return int(np.rint(number)) if is_float else int(number)
    digits = static(ndigits)
    if not is_float and digits >= 0:
        return number + 0
    if abs(digits) >= len(_POWERS_OF_TEN):
        raise CompileError("round() in a compiled mapper takes from -22 to 22 digits")
    if isinstance(number, np.generic):
        return round_as_numpy(number, digits)
    if not is_float:
        unit = 10**-digits
        units, rest = divmod(number, unit)
        return (units + (rest > unit - rest or (rest == unit - rest and units % 2 == 1))) * unit
    scale = _POWERS_OF_TEN[abs(digits)]
    scaled = number * scale if digits >= 0 else number / scale
    nearest = float(np.rint(scaled))
    # Python rounds the exact value, so what the scaling lost decides an apparent tie.
    lost = fma(number, scale, -scaled) if digits >= 0 else fma(-scaled, scale, number)
    if abs(scaled - nearest) == 0.5 and lost != 0:
        nearest = float(np.copysign(scaled + np.copysign(0.5, lost), number))
    if not abs(scaled) < 2.0**53:
        return number
    return nearest / scale if digits >= 0 else nearest * scale


def round_as_numpy(number: Any, digits: int) -> Any:
    if isinstance(number, float | np.floating):
        scale = _POWERS_OF_TEN[abs(digits)]
        return np.rint(number * scale) / scale if digits >= 0 else np.rint(number / scale) * scale
    return number if digits >= 0 else type(number)(round_as_numpy(np.float64(number), digits))
