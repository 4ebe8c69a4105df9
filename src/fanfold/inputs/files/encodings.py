"""What a file's first bytes say about its text, and turning other text into UTF-8 with LF endings."""

from __future__ import annotations

import codecs
from collections.abc import Iterator

from fanfold.errors import ArgumentError, InputError

UTF8 = "utf-8"
# The UTF-32 marks come first, as one of them starts with a UTF-16 mark.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: UTF8,
}
# Which bytes of a character are zero, in text that is mostly Latin.
_ZEROS = {
    "utf-32-le": (False, True, True, True),
    "utf-32-be": (True, True, True, False),
    "utf-16-le": (False, True),
    "utf-16-be": (True, False),
}


class Undecodable(InputError):
    """Raised by a stream after it has given all that comes before the fault."""


def checked_encoding(encoding: object) -> str:
    """Its usual name."""
    if not isinstance(encoding, str):
        raise ArgumentError(f'an encoding is a name such as "utf-8", not {type(encoding).__name__}.')
    try:
        "\n".encode(encoding)  # refuses codecs that are not for text, too
    except (LookupError, ValueError):
        raise InputError(f"unknown text encoding {encoding!r}.") from None
    name = codecs.lookup(encoding).name
    return UTF8 if name == "utf-8-sig" else name


def marked(head: bytes) -> tuple[str | None, int]:
    """The encoding that a byte order mark names, and the mark's size."""
    return next(((name, len(mark)) for mark, name in _MARKS.items() if head.startswith(mark)), (None, 0))


def encoding_of(head: bytes, given: str | None, name: str) -> tuple[str, int]:
    """A mark overrules what the user gave. Bytes that need no decoding count as UTF-8."""
    encoding, size = marked(head)
    if encoding is not None:
        return encoding, size
    wide = wide_encoding(head[:256])
    if given in ("utf-16", "utf-32"):
        return f"{given}-{'be' if wide and wide.endswith('be') else 'le'}", 0
    if wide is not None and given in (None, UTF8):
        raise InputError(f'{name} looks like {wide} with no byte order mark. Pass encoding="{wide}".')
    return given or UTF8, 0


def wide_encoding(head: bytes) -> str | None:
    if b"\0" not in head:
        return None
    for name, zeros in _ZEROS.items():
        characters = zip(*(head[place :: len(zeros)] for place in range(len(zeros))), strict=False)
        fits = [tuple(byte == 0 for byte in character) == zeros for character in characters]
        if len(fits) >= 4 and sum(fits) >= 0.8 * len(fits):
            return name
    return None


def cause_of(error: UnicodeDecodeError, encoding: str) -> str:
    return (
        f"byte 0x{error.object[error.start]:02x} is not valid {encoding} ({error.reason}). "
        'Pass the file\'s own encoding, such as "cp1252", or none to read bytes.'
    )


def transcoded(chunks: Iterator[bytes | None], encoding: str) -> Iterator[bytes | None]:
    decoder = codecs.getincrementaldecoder(encoding)()

    def converted(data: bytes, final: bool) -> Iterator[bytes]:
        _, flags = decoder.getstate()
        try:
            yield decoder.decode(data, final).encode()
        except UnicodeDecodeError as error:
            decoder.setstate((b"", flags))
            yield decoder.decode(error.object[: error.start]).encode()
            raise Undecodable(cause_of(error, encoding)) from None
        except UnicodeError as error:
            raise Undecodable(f"the text from here on is not valid {encoding}: {error}.") from None

    for chunk in chunks:
        yield from [None] if chunk is None else converted(chunk, False)
    yield from converted(b"", True)


def ends_lines_with_cr(head: bytes) -> bool:
    """As the classic Mac OS did, and some spreadsheets still do."""
    return b"\n" not in head and b"\r" in head[:-1]


def with_lf_endings(chunks: Iterator[bytes | None]) -> Iterator[bytes | None]:
    after_cr = False
    for chunk in chunks:
        if not chunk:
            yield chunk
            continue
        rest = chunk.removeprefix(b"\n") if after_cr else chunk
        after_cr = chunk.endswith(b"\r")
        yield rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
