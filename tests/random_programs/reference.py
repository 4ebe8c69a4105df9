"""Runs a mapper as plain Python, noticing where compiled code is documented to differ."""

import ast
import inspect
import operator
from dataclasses import dataclass

import numpy as np

import fanfold as ff
from fanfold.library.random import new_generator

FILE = "<random mapper>"
SEED = 7
_OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor", ast.LShift: "lshift",
    ast.RShift: "rshift",
}  # fmt: skip


class Differs(BaseException):
    """An int has outgrown 64 bits, or something other than a Python int was divided by zero."""


@dataclass(frozen=True)
class Raised:
    exception: type
    line: int
    message: str


def _within_64_bits(value):
    if type(value) is int and not -(2**63) <= value < 2**63:
        raise Differs
    return value


def _binary(name, left, right):
    in_python = isinstance(left, int) and isinstance(right, int)
    if name in ("truediv", "floordiv", "mod") and right == 0 and (name == "truediv" or not in_python):
        raise Differs
    if name == "lshift" and in_python and right > 200:
        raise Differs
    return _within_64_bits(getattr(operator, name)(left, right))


def _call(name, *arguments):
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


class _Watch(ast.NodeTransformer):
    def visit_BinOp(self, node):
        self.generic_visit(node)
        return _call("_binary", ast.Constant(_OPERATORS[type(node.op)]), node.left, node.right)

    def visit_Call(self, node):
        return _call("_within_64_bits", self.generic_visit(node))

    visit_UnaryOp = visit_Call

    def visit_AugAssign(self, node):
        """Afterwards, look at the variable or at every item of the sequence."""
        self.generic_visit(node)
        if isinstance(node.target, ast.Name):
            look = f"_within_64_bits({node.target.id})"
        else:
            look = f"list(map(_within_64_bits, {node.target.value.id}))"
        return [node, ast.parse(look).body[0]]


def define(source, watched=False):
    tree = ast.parse(source)
    namespace = {"np": np, "ff": ff, "_binary": _binary, "_within_64_bits": _within_64_bits}
    exec(
        compile(ast.fix_missing_locations(_Watch().visit(tree)) if watched else tree, FILE, "exec"), namespace
    )
    return namespace["mapper"]


def run_record(program, mapper, position, record):
    """The list of what the watched mapper emits, or how it raises, or None if compiled code may differ."""
    generator = [new_generator(program.generator, np.uint64(SEED), position)] if program.generator else []
    try:
        with np.errstate(all="ignore"):
            value = mapper(position, *record, *generator, **program.params)
            values = list(value) if inspect.isgenerator(value) else [value]
    except Differs:
        return None
    except (NameError, TypeError):
        raise  # the program is not well typed
    except Exception as exception:
        traceback, line = exception.__traceback__, None
        while traceback:
            line = traceback.tb_lineno if traceback.tb_frame.f_code.co_filename == FILE else line
            traceback = traceback.tb_next
        return Raised(type(exception), line, str(exception))
    for value in values:
        assert tuple(map(type, value)) == program.emitted, "the program is not well typed"
    return values
