"""Decodes CPython's bytecode into one small stack language. All that depends on Python's version is here."""

from __future__ import annotations

import dis
import sys
from types import CodeType
from typing import Any, NamedTuple

from fanfold.compiler.ir import Location
from fanfold.structs import dataclass

Step = tuple[str, Any]


class Handler(NamedTuple):
    """Where an exception goes, and the stack under it there: `depth` old items, then `extra` new ones."""

    offset: int
    depth: int
    extra: int


@dataclass(frozen=True, slots=True)
class Instruction:
    """`op` is a row of `instructions.INSTRUCTIONS`, or ends a block as a jump or a return does."""

    op: str
    argument: Any
    offset: int  # of the bytecode instruction that this came from
    location: Location | None
    handler: Handler | None = None


_IGNORED = {
    "NOP", "RESUME", "PRECALL", "COPY_FREE_VARS", "GET_ITER", "TO_BOOL", "NOT_TAKEN",
    "KW_NAMES", "END_SEND",
}  # fmt: skip

# Instructions that keep their decoded argument.
_RENAMED = {
    "LOAD_CONST": "constant", "LOAD_SMALL_INT": "constant", "LOAD_FAST": "load", "LOAD_FAST_CHECK": "load",
    "LOAD_FAST_BORROW": "load", "LOAD_CLOSURE": "load", "LOAD_FAST_AND_CLEAR": "take", "STORE_FAST": "store",
    "DELETE_FAST": "delete", "MAKE_CELL": "make_cell", "LOAD_DEREF": "load_cell", "STORE_DEREF": "store_cell",
    "STORE_ATTR": "store_attribute", "PUSH_NULL": "null", "POP_TOP": "pop", "POP_ITER": "pop", "COPY": "copy",
    "SWAP": "swap", "BINARY_SUBSCR": "item", "STORE_SUBSCR": "store_item", "BUILD_TUPLE": "tuple",
    "BUILD_LIST": "list", "BUILD_SET": "set", "BUILD_SLICE": "slice", "BUILD_MAP": "dict",
    "BUILD_CONST_KEY_MAP": "dict_of_keys", "BUILD_STRING": "join_text", "LIST_APPEND": "append",
    "LIST_EXTEND": "extend", "LIST_TO_TUPLE": "freeze", "DICT_MERGE": "update", "DICT_UPDATE": "update",
    "MAP_ADD": "insert", "UNPACK_SEQUENCE": "unpack", "UNARY_NOT": "not", "JUMP_FORWARD": "jump",
    "JUMP_BACKWARD": "jump", "JUMP_BACKWARD_NO_INTERRUPT": "jump", "RETURN_VALUE": "return",
    "YIELD_VALUE": "yield", "RAISE_VARARGS": "raise", "COMPARE_OP": "binary", "IMPORT_NAME": "import",
    "IMPORT_FROM": "import_from",
}  # fmt: skip

_FIXED: dict[str, list[Step]] = {
    "UNARY_NEGATIVE": [("unary", "-")],
    "UNARY_POSITIVE": [("unary", "+")],
    "UNARY_INVERT": [("unary", "~")],
    "INTRINSIC_UNARY_POSITIVE": [("unary", "+")],
    "INTRINSIC_LIST_TO_TUPLE": [("freeze", None)],
    # The exception being handled takes the place of the one before it, for a bare `raise` to find.
    "PUSH_EXC_INFO": [("copy", 1)],
    "CHECK_EXC_MATCH": [("matches", None)],
    "POP_EXCEPT": [("pop", None)],
    "RERAISE": [("raise", 1)],
    "INTRINSIC_STOPITERATION_ERROR": [],
    "RETURN_GENERATOR": [("constant", None)],
    "LOAD_ASSERTION_ERROR": [("constant", AssertionError)],
    "BINARY_SLICE": [("slice", 2), ("item", None)],
    "STORE_SLICE": [("slice", 2), ("store_item", None)],
    "FORMAT_SIMPLE": [("constant", ""), ("format", "")],
    "FORMAT_WITH_SPEC": [("format", "")],
    # The result of a `yield from`, None, waits underneath its loop.
    "GET_YIELD_FROM_ITER": [("constant", None), ("swap", 2)],
}

_UNSUPPORTED = {
    "BEFORE_WITH": "a with statement",
    "LOAD_SPECIAL": "a with statement",
    "CHECK_EG_MATCH": "except*",
    "STORE_GLOBAL": "an assignment to a global",
    "LOAD_BUILD_CLASS": "a class definition",
    "DELETE_SUBSCR": "del",
    "LOAD_SUPER_ATTR": "super()",
    "SET_ADD": "a set comprehension",
    "GET_LEN": "a match statement on a sequence",
    "MATCH_SEQUENCE": "a match statement on a sequence",
    "MATCH_MAPPING": "a match statement on a mapping",
    "MATCH_CLASS": "a match statement on a class",
}

_CONVERSIONS = ("", "s", "r", "a")
_FUNCTION_PARTS = {8: "closure", 16: "annotations", 4: "annotations", 2: "keyword_defaults", 1: "defaults"}
_COMMON_CONSTANTS = (AssertionError, NotImplementedError, tuple, all, any)
# Bytes of clean-up at a for loop's exit that the interpreter jumps over.
_LOOP_EPILOGUE = {11: 0, 12: 2}.get(sys.version_info.minor, 4)


def decode(code: CodeType) -> list[Instruction]:
    """Jumps name offsets. A call has two slots under its arguments: the callable, and NULL or `self`."""
    instructions: list[Instruction] = []
    keywords: tuple[str, ...] = ()
    delegating = False
    prefixes: list[int] = []
    handlers = _handlers(code)
    for raw in dis.get_instructions(code):
        if raw.opname == "EXTENDED_ARG":
            prefixes.append(raw.offset)
            continue
        offset, prefixes = min(prefixes, default=raw.offset), []  # jumps land on the first prefix
        if raw.opname == "SEND":
            instructions.pop()  # the None that starts a `yield from`, which here is a for loop
            delegating = True
        steps = _steps(raw, keywords) or [("nothing", None)]
        if delegating and raw.opname == "YIELD_VALUE":
            steps, delegating = [*steps, ("pop", None)], False
        if raw.opname in ("KW_NAMES", "CALL"):
            keywords = code.co_consts[raw.arg or 0] if raw.opname == "KW_NAMES" else ()
        location = _location(code, raw.positions)
        instructions += [
            Instruction(op, argument, offset, location, handlers.get(raw.offset)) for op, argument in steps
        ]
    return instructions


def _handlers(code: CodeType) -> dict[int, Handler]:
    """By offset. Without a try statement there are only the interpreter's own, which raise again."""
    if dis.opmap["PUSH_EXC_INFO"] not in code.co_code[::2]:
        return {}
    return {
        offset: Handler(entry.target, entry.depth, int(entry.lasti))
        for entry in dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
        for offset in range(entry.start, entry.end, 2)
    }


def _location(code: CodeType, span: dis.Positions | None) -> Location | None:
    if span is None or not span.lineno:
        return None
    columns = None
    if span.col_offset is not None and span.end_col_offset:
        columns = span.col_offset, span.end_col_offset if span.end_lineno == span.lineno else sys.maxsize
    return Location(code.co_filename, span.lineno, code.co_name, columns)


def _steps(raw: dis.Instruction, keywords: tuple[str, ...]) -> list[Step]:
    name = raw.argrepr if raw.opname == "CALL_INTRINSIC_1" else raw.opname
    number, value = raw.arg or 0, raw.argval
    if name in _IGNORED:
        return []
    if name in _RENAMED:
        return [(_RENAMED[name], value)]
    if name in _FIXED:
        return _FIXED[name]
    match name.replace("_FORWARD", "").replace("_BACKWARD", "").replace("_BORROW", ""):
        case "LOAD_FAST_LOAD_FAST" | "STORE_FAST_LOAD_FAST" | "STORE_FAST_STORE_FAST" as pair:
            return list(zip(pair.lower().split("_")[::2], value, strict=True))
        case "LOAD_GLOBAL":
            return [("null", None), ("load_global", value)][0 if number & 1 else 1 :]
        case "LOAD_ATTR" | "LOAD_METHOD":
            is_method = name == "LOAD_METHOD" or (sys.version_info >= (3, 12) and number & 1)
            return [("attribute", value), ("null", None)][: 2 if is_method else 1]
        case "LOAD_COMMON_CONSTANT":
            return [("constant", _COMMON_CONSTANTS[number])]
        case "RETURN_CONST":
            return [("constant", value), ("return", None)]
        case "BINARY_OP":
            return [("item", None) if raw.argrepr == "[]" else ("binary", raw.argrepr)]
        case "IS_OP" | "CONTAINS_OP":
            return [("is" if name == "IS_OP" else "in", None), ("not", None)][: 1 + number]
        case "SET_UPDATE":
            return [("swap", 2), ("pop", None)]  # only a set of constants is built this way
        case "UNPACK_EX":
            return [("unpack_starred", (number & 255, number >> 8))]
        case "CALL":
            return [("constant", keywords), ("call", number)]
        case "CALL_KW":
            return [("call", number)]
        case "CALL_FUNCTION_EX":
            has_keywords = sys.version_info >= (3, 14) or number & 1
            return [("null", None), ("call_unpacked", None)][1 if has_keywords else 0 :]
        case "MAKE_FUNCTION" | "SET_FUNCTION_ATTRIBUTE":
            parts: list[Step] = [("attach", part) for flag, part in _FUNCTION_PARTS.items() if number & flag]
            return [("function", None), *parts] if name == "MAKE_FUNCTION" else parts
        case "FORMAT_VALUE":
            return [("constant", ""), ("format", _CONVERSIONS[number & 3])][1 if number & 4 else 0 :]
        case "CONVERT_VALUE":
            return [("constant", ""), ("format", _CONVERSIONS[number])]
        case "FOR_ITER":
            return [("for", value + _LOOP_EPILOGUE)]
        case "SEND":
            return [("for", value)]
        case "POP_JUMP_IF_TRUE" | "POP_JUMP_IF_FALSE":
            return [("jump_if", (name.endswith("TRUE"), value))]
        case "POP_JUMP_IF_NONE" | "POP_JUMP_IF_NOT_NONE":
            return [("constant", None), ("is", None), ("jump_if", ("NOT" not in name, value))]
        case "JUMP_IF_TRUE_OR_POP" | "JUMP_IF_FALSE_OR_POP":
            return [("copy", 1), ("jump_if", ("TRUE" in name, value)), ("pop", None)]
    return [("unsupported", _UNSUPPORTED.get(name, f"this kind of statement ({name})"))]
