"""Names of a package whose modules load when they are first asked for."""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from typing import Any


def load_on_demand(package: dict[str, Any], modules: Mapping[str, Sequence[str]]) -> None:
    """`package` is its globals. It imports the same names under TYPE_CHECKING, for tools to see."""
    homes = {name: module for module, names in modules.items() for name in names}

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}", name=name)
        module = importlib.import_module(homes[name])
        is_submodule = homes[name] == f"{package['__name__']}.{name}"
        package[name] = module if is_submodule else getattr(module, name)
        return package[name]

    package.update(__getattr__=find, __dir__=lambda: sorted({*package, *homes}))
