"""What is to be computed, apart from the inputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from fanfold.reducers import Reducer

# For each function, the kernel-language function that replaces it in a compiled mapper.
Overloads: TypeAlias = Mapping[Callable[..., Any], Callable[..., Any]]


class Call(NamedTuple):
    mapper: Callable[..., Any]
    reducer: Reducer
    params: dict[str, Any]
    nested: Callable[[], Overloads]  # gives fanfold's own way in, for a job inside the mapper
