"""What `==` means for results: arrays are compared whole, and NaN equals NaN."""

from typing import Any

import numpy as np


def same(a: Any, b: Any) -> bool:
    if type(a) is type(b) is np.ndarray and a.dtype == b.dtype and a.dtype.kind in "biuf":
        return np.array_equal(a, b, equal_nan=True)
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return same(*(each.tolist() if isinstance(each, np.ndarray) else each for each in (a, b)))
    if (isinstance(a, tuple) and isinstance(b, tuple)) or (isinstance(a, list) and isinstance(b, list)):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(item, b[name]) for name, item in a.items())
    return bool(a == b or (a != a and b != b))
