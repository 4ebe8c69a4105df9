"""Turns Python functions into IR, by running their bytecode on symbolic values."""

from fanfold.compiler.binding import Roots, Translation
from fanfold.compiler.frontend.translation import translate, translate_subroutine

__all__ = ["Roots", "Translation", "translate", "translate_subroutine"]
