"""A table from Python callables to the functions that compile calls of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from fanfold.compiler.frontend.symbols import Symbol

F = TypeVar("F", bound=Callable[..., Symbol])


class Forms(dict[Any, Callable[..., Symbol]]):
    """Each function takes the trace, then the call's arguments as symbols."""

    def of(self, *callables: Any) -> Callable[[F], F]:
        def register(form: F) -> F:
            self.update(dict.fromkeys(callables, form))
            return form

        return register
