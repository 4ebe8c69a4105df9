"""What cannot be hardware."""

from __future__ import annotations

from fanfold.compiler import ir
from fanfold.compiler.frontend.diagnostics import Misuse, compile_error
from fanfold.errors import CompileError


def refusal(what: str, why: str, location: ir.Location | None) -> CompileError:
    headline = compile_error(Misuse(f"cannot make hardware of {what}"), location)
    return CompileError(f'{headline}\n{why} Or run this job with on="cpu".')


def refuse_unbounded_data(block: ir.Block) -> None:
    """Hashed keys and text need memory that grows, which a chip does not have."""
    statements = list(ir.walk(block))
    for statement in statements:
        if isinstance(statement, ir.Intern):
            why = "A hash table grows with its keys, and block RAM cannot. Give by_key a number of keys."
            raise refusal("hashed keys", why, statement.location)
    for statement in statements:
        match statement:
            case (
                ir.Load(buffer=ir.AddressOf() | ir.Bytes() | ir.Matches() | ir.Sieve())
                | ir.Emit(ir.Append(texts=(_, *_)))
                | ir.Call()  # of a parser
            ):
                why = "A pipeline carries values of a fixed size. Pass the bytes as an array of uint8."
                raise refusal("text", why, statement.location)
