"""The type variable for what a reducer gives."""

from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import typing_extensions  # type checkers bring their own

    # With a default, a bare `ff.Job` or `ff.Reducer` is a complete annotation.
    Value = typing_extensions.TypeVar("Value", covariant=True, default=Any)
else:
    Value = TypeVar("Value", covariant=True)
