"""The stand-ins for `bytes` and `str`: Python's methods, and what their arguments may be."""

from __future__ import annotations

from collections.abc import Iterator
from types import GeneratorType, NoneType
from typing import Any, ClassVar, Self

import numpy as np

from fanfold.compiler.addresses import View, address_of, load
from fanfold.compiler.intrinsics import is_constant
from fanfold.errors import CompileError
from fanfold.library.text import building, classes, comparing, scanning, searching, spaces, splitting, utf8
from fanfold.library.text.casing import change_case
from fanfold.library.text.coding import recode
from fanfold.library.text.comparing import size_of
from fanfold.library.text.floats import parse_float
from fanfold.library.text.integers import parse_int
from fanfold.library.text.parts import Parts, as_index
from fanfold.library.text.unicode import LOWER, UPPER
from fanfold.structs import dataclass


@dataclass(frozen=True, eq=False)
class Text(View):
    """What `bytes` and `str` share. They differ in how an index becomes an address, and back."""

    @property
    def end(self) -> Any:
        return self.address + self.size

    def between(self, start: Any, stop: Any) -> Self:
        return type(self)(start, stop - start)

    def __len__(self) -> int:
        raise NotImplementedError

    def _address_at(self, index: Any) -> Any:
        """For an index that is not negative. It is past the end if the index is greater than the length."""
        raise NotImplementedError

    def _bound(self, index: Any) -> Any:
        return self._address_at(max(as_index(index) + len(self), 0) if index < 0 else as_index(index))

    def _bounds(self, start: Any, stop: Any) -> tuple[Any, Any]:
        """The addresses of a search. They may be the wrong way round, and then not even "" is found."""
        low = self.address if start is None else self._bound(start)
        return low, self.end if stop is None else min(self._bound(stop), self.end)

    def _item_address(self, index: Any) -> Any:
        """It is at the end or past it if there is no such item."""
        place = as_index(index) + len(self) if index < 0 else as_index(index)
        return self._address_at(self.size if place < 0 else place)

    def _slice(self, chosen: slice) -> Any:
        if not (chosen.step is None or (is_constant(chosen.step) and chosen.step == 1)):
            return building.slice_in_steps(self, chosen)
        start, stop = self._bounds(chosen.start, chosen.stop)
        return self.between(min(start, stop), stop)

    def alike(self, other: Any, use: str) -> Any:
        """An argument that has to be of this class."""
        if isinstance(other, self.stands_for if is_constant(other) else (self.stands_for, NoneType)):
            return other  # one that turns out to be None raises TypeError where it is read
        if isinstance(other, bytes | str):
            if is_constant(other):
                fitting = other.encode() if isinstance(other, str) else other.decode("utf-8", "replace")
                raise CompileError(f"{use} mixes bytes and str: write {fitting!r} for {other!r}.")
            raise CompileError(f"{use} mixes bytes and str: decode() the bytes, or encode() the str.")
        raise CompileError(f"{use} needs {self.stands_for.__name__} here, not {type(other).__name__}.")

    def _alike_or_none(self, other: Any, use: str) -> Any:
        return None if other is None else self.alike(other, use)

    def _needle(self, needle: Any) -> Any:
        return self.alike(needle, "a search")

    def __bool__(self) -> bool:
        return bool(self.size != 0)

    def __eq__(self, other: object) -> Any:
        return isinstance(other, bytes | str) and comparing.equal(self, self.alike(other, "a comparison"))

    def _order(self, other: Any) -> int:
        return int(comparing.order(self, self.alike(other, "a comparison")))

    def __lt__(self, other: Any) -> bool:
        return self._order(other) < 0

    def __le__(self, other: Any) -> bool:
        return self._order(other) <= 0

    def __gt__(self, other: Any) -> bool:
        return self._order(other) > 0

    def __ge__(self, other: Any) -> bool:
        return self._order(other) >= 0

    def __int__(self, base: Any = 10) -> int:
        return parse_int(self, base)

    def __float__(self) -> float:
        return parse_float(self)

    def __add__(self, other: Any) -> Any:
        return building.concatenate(type(self), self, self.alike(other, "a +"))

    def __mul__(self, times: Any) -> Any:
        return building.repeat(self, as_index(times))

    __rmul__ = __mul__

    def join(self, items: Any, /) -> Any:
        if isinstance(items, GeneratorType):
            raise CompileError("a compiled join() takes a tuple, a list or a split, not a generator.")
        return building.join(self, items)

    def replace(self, old: Any, new: Any, /, count: Any = -1) -> Any:
        return building.replace(
            self, self.alike(old, "a replace()"), self.alike(new, "a replace()"), as_index(count)
        )

    def __contains__(self, needle: Any) -> bool:
        needle = self._needle(needle)
        if searching.is_one_byte(needle):
            return bool(scanning.any_in(self, searching.byte_range(needle)))
        return bool(searching.find(needle, self.address, self.end) >= 0)

    def _index_of(self, place: Any) -> int:
        return -1 if place < 0 else len(self.between(self.address, place))

    def find(self, needle: Any, start: Any = None, stop: Any = None, /) -> int:
        return self._index_of(searching.find(self._needle(needle), *self._bounds(start, stop)))

    def rfind(self, needle: Any, start: Any = None, stop: Any = None, /) -> int:
        return self._index_of(searching.find_last(self._needle(needle), *self._bounds(start, stop)))

    def _found(self, index: int) -> int:
        if index < 0:
            raise ValueError("substring not found" if self.stands_for is str else "subsection not found")
        return index

    def index(self, needle: Any, start: Any = None, stop: Any = None, /) -> int:
        return self._found(self.find(needle, start, stop))

    def rindex(self, needle: Any, start: Any = None, stop: Any = None, /) -> int:
        return self._found(self.rfind(needle, start, stop))

    def count(self, needle: Any, start: Any = None, stop: Any = None, /) -> int:
        needle = self._needle(needle)
        low, high = self._bounds(start, stop)
        return int(searching.count(needle, self.between(low, high))) if low <= high else 0

    def _has_affix(self, affixes: Any, start: Any, stop: Any, is_suffix: bool) -> bool:
        low, high = self._bounds(start, stop)
        found = False
        for affix in affixes if isinstance(affixes, tuple) else (affixes,):
            size = size_of(self.alike(affix, "a search"))
            place = max(high - size, self.address) if is_suffix else min(low, high)
            found = found | comparing.lies_at(affix, place, size <= high - low)
        return bool(found)

    def startswith(self, prefix: Any, start: Any = None, stop: Any = None, /) -> bool:
        return self._has_affix(prefix, start, stop, is_suffix=False)

    def endswith(self, suffix: Any, start: Any = None, stop: Any = None, /) -> bool:
        return self._has_affix(suffix, start, stop, is_suffix=True)

    def removeprefix(self, prefix: Any, /) -> Self:
        return self.between(self.address + (size_of(prefix) if self.startswith(prefix) else 0), self.end)

    def removesuffix(self, suffix: Any, /) -> Self:
        return self.between(self.address, self.end - (size_of(suffix) if self.endswith(suffix) else 0))

    def lstrip(self, characters: Any = None, /) -> Any:
        return spaces.strip_left(self, self._alike_or_none(characters, "a strip()"))

    def rstrip(self, characters: Any = None, /) -> Any:
        return spaces.strip_right(self, self._alike_or_none(characters, "a strip()"))

    def strip(self, characters: Any = None, /) -> Any:
        return self.lstrip(characters).rstrip(characters)

    def split(self, sep: Any = None, maxsplit: Any = -1) -> Parts:
        return splitting.split(self, self._alike_or_none(sep, "a split()"), as_index(maxsplit))

    def rsplit(self, sep: Any = None, maxsplit: Any = -1) -> Parts:
        return splitting.split_from_right(self, self._alike_or_none(sep, "a split()"), as_index(maxsplit))

    def splitlines(self, keepends: Any = False) -> Parts:
        return splitting.Lines(self, bool(keepends))

    def partition(self, separator: Any, /) -> tuple[Any, Any, Any]:
        return splitting.partition(self, self.alike(separator, "a partition()"))

    def rpartition(self, separator: Any, /) -> tuple[Any, Any, Any]:
        return splitting.partition_from_right(self, self.alike(separator, "a partition()"))

    def lower(self) -> Any:
        return change_case(self, classes.CAPITALS, "to_lower")

    def upper(self) -> Any:
        return change_case(self, classes.SMALL_LETTERS, "to_upper")

    def isascii(self) -> bool:
        return bool(scanning.is_ascii(self))

    def isalpha(self) -> bool:
        return bool(self) & classes.consists_of(self, classes.LETTERS, "alphabetic")

    def isalnum(self) -> bool:
        return bool(self) & classes.consists_of(self, classes.LETTERS + classes.DIGITS, "alphanumeric")

    def isdigit(self) -> bool:
        return bool(self) & classes.consists_of(self, classes.DIGITS, "digit")

    def isspace(self) -> bool:
        return classes.is_space(self)

    def islower(self) -> bool:
        return classes.is_in_case(self, LOWER)

    def isupper(self) -> bool:
        return classes.is_in_case(self, UPPER)

    def istitle(self) -> bool:
        return classes.is_title(self)


@dataclass(frozen=True, eq=False)
class Bytes(Text):
    stands_for: ClassVar[type] = bytes

    def __len__(self) -> int:
        return int(self.size)

    def _address_at(self, index: Any) -> Any:
        return self.address + min(index, self.size + 1)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self._slice(index)
        place = as_index(index) + self.size if index < 0 else as_index(index)
        if np.uint64(place) >= np.uint64(self.size):
            raise IndexError("index out of range")
        return int(load(self.address + place))

    def __iter__(self) -> Iterator[int]:
        for offset in range(self.size):
            yield int(load(self.address + offset))

    def _needle(self, needle: Any) -> Any:
        if not isinstance(needle, int | np.integer):
            return self.alike(needle, "a search")
        if not 0 <= needle <= 255:
            raise ValueError("byte must be in range(0, 256)")
        return (
            bytes((needle,))
            if is_constant(needle)
            else Bytes(address_of(spaces.EVERY_BYTE, needle), np.int64(1))
        )

    def decode(self, encoding: Any = "utf-8", errors: Any = "strict") -> Any:
        return recode(self, Str, encoding, errors)


@dataclass(frozen=True, eq=False)
class Str(Text):
    stands_for: ClassVar[type] = str

    def __len__(self) -> int:
        return int(utf8.length(self))

    def _address_at(self, index: Any) -> Any:
        return utf8.address_of_character(self, index)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self._slice(index)
        place = self._item_address(index)
        if place >= self.end:
            raise IndexError("string index out of range")
        return Str(place, utf8.size_at(place))

    def __iter__(self) -> Iterator[Str]:
        here = self.address
        while here < self.end:
            character = Str(here, utf8.size_at(here))
            yield character
            here = character.end

    def encode(self, encoding: Any = "utf-8", errors: Any = "strict") -> Any:
        return recode(self, Bytes, encoding, errors)

    def casefold(self) -> Any:
        return change_case(self, classes.CAPITALS, "to_folded")

    def isdecimal(self) -> bool:
        return bool(self) & classes.consists_of(self, classes.DIGITS, "decimal")

    def isnumeric(self) -> bool:
        return bool(self) & classes.consists_of(self, classes.DIGITS, "numeric")

    def isprintable(self) -> bool:
        return classes.consists_of(self, classes.PRINTABLE, "printable")

    def isidentifier(self) -> bool:
        return classes.is_identifier(self)


def view_of_bytes(constant: bytes) -> Bytes:
    return Bytes(address_of(constant), np.int64(len(constant)))


def view_of_str(constant: str) -> Str:
    encoded = constant.encode()
    return Str(address_of(encoded), np.int64(len(encoded)))


def ord_(character: Any, /) -> int:
    if not isinstance(character, bytes | str):
        raise CompileError(f"ord() takes bytes or str, not {type(character).__name__}.")
    if len(character) != 1:
        raise TypeError(f"ord() expected a character, but string of length {len(character)} found")
    if isinstance(character, bytes):
        return character[0]
    view: Any = character
    if is_constant(character):
        return int(character.encode("utf-32-be").hex(), 16)
    return int(utf8.code_point_at(view.address))
