"""Turns Python functions into IR, by running their bytecode on symbolic values."""

from fanfold.compiler.frontend.translation import Roots, Translation, translate

__all__ = ["Roots", "Translation", "translate"]
