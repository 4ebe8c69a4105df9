"""Strings with run-time numbers in them, for the messages of `raise` and `assert`."""

from __future__ import annotations

from collections.abc import Sequence

from fanfold.compiler import ir
from fanfold.compiler.frontend.diagnostics import Refusal
from fanfold.compiler.frontend.scalars import exact, layout_of_scalar
from fanfold.compiler.frontend.stand_ins import is_text, view_values
from fanfold.compiler.frontend.symbols import (
    Known,
    Live,
    Maybe,
    NotConstant,
    Scalar,
    Struct,
    Symbol,
    Text,
    Tuple,
    apparent_class,
    describe,
    to_python,
)
from fanfold.compiler.frontend.trace import Trace, usable
from fanfold.compiler.types import TextLayout

_CONVERTERS = {"s": str, "r": repr, "a": ascii}


def concatenate(pieces: Sequence[Symbol]) -> Known | Text:
    texts = [as_text(piece) for piece in pieces]
    parts = tuple(part for text in texts for part in text.parts)
    values = tuple(value for text in texts for value in text.values)
    is_constant = all(isinstance(piece, Known) for piece in pieces)
    return Known("".join(map(str, parts))) if is_constant else Text(parts, values)


def as_text(symbol: Symbol) -> Text:
    if isinstance(symbol, Text):
        return symbol
    if not (isinstance(symbol, Known) and isinstance(symbol.value, str)):
        raise Refusal(f"{describe(symbol)} as a string", "Use an f-string.")
    return Text((symbol.value,))


def formatted(trace: Trace, symbol: Symbol, conversion: str = "", spec: str = "") -> Known | Text:
    """One field of an f-string."""
    try:
        value = to_python(usable(symbol))
        return Known(format(_CONVERTERS[conversion](value) if conversion else value, spec))
    except NotConstant:
        pass
    except (TypeError, ValueError) as error:
        raise Refusal(f"the format {spec!r} ({error})") from None
    match symbol:
        case Text():
            return symbol
        case Maybe(_, payload):
            return as_text(formatted(trace, payload, conversion, spec))
        case Struct() | Live() if is_text(symbol):
            cls = apparent_class(symbol)
            formatted(trace, Known(cls()), conversion, spec)  # checks the spec
            return Text((ir.Field(TextLayout(cls), conversion, spec),), view_values(trace, symbol))
        case Scalar():
            example = symbol.type.dtype.type(0)
            formatted(
                trace, Known(example.item() if symbol.weak else example), conversion, spec
            )  # checks the spec
            return Text(
                (ir.Field(layout_of_scalar(symbol), conversion, spec),), (exact(trace, symbol).value,)
            )
        case Tuple(items):
            pieces = [piece for item in items for piece in (Known(", "), formatted(trace, item, "r"))][1:]
            return concatenate([Known("("), *pieces, Known(",)" if len(items) == 1 else ")")])
    return Text((f"<{describe(symbol)}>",))
