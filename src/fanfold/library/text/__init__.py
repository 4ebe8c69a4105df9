"""`bytes` and `str` in the kernel language: views of memory, with Python's methods and Python's meaning."""

from fanfold.library.text.views import Bytes, Str, ord_, view_of_bytes, view_of_str

__all__ = ["Bytes", "Str", "ord_", "view_of_bytes", "view_of_str"]
