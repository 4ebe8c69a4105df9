"""Checks that a user reducer obeys its laws, on values that the job itself produced.

Made-up values would raise false alarms: many monoids hold only on some domain, such as the positive numbers.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fanfold.errors import InputError
from fanfold.partials.tree import CombinePairs
from fanfold.reducers.values import map_leaves

SAMPLES = 5


class LawWarning(UserWarning):
    """A user reducer is not associative, or under keys not exactly associative and commutative."""


class _Unknown:
    """The outcome of a combination that raised, which proves nothing."""


def check_laws(
    combine: CombinePairs[Any],
    identity: Any,
    samples: Sequence[Any],
    results: Sequence[Any],
    *,
    keyed: bool,
) -> str | None:
    """A warning, if one is due. Raises if the identity would change one of the results, or itself."""
    with np.errstate(all="ignore"):
        pool = _pool(combine, samples)
        if example := _regrouping(combine, pool if identity is None else [*pool, identity], _differ):
            return f"this reducer's combine is not associative, so its result means little: {example}"
        if identity is not None:
            _check_identity(combine, identity, results)
        if keyed and (example := _reordering(combine, pool) or _regrouping(combine, pool, _differ_at_all)):
            return (
                "under ff.by_key values combine in any order, so this reducer's result may vary from run to "
                f"run: {example}. ff.sum adds floats exactly."
            )
    return None


def _pool(combine: CombinePairs[Any], samples: Sequence[Any]) -> list[Any]:
    pool = list(samples[:SAMPLES])
    if len(pool) == 1 and (_is_float(pool[0]) or np.issubdtype(type(pool[0]), np.integer)):
        # A job may leave only its total. Smaller numbers of the same sign are likely in its domain.
        total = pool[0] or type(pool[0])(100)
        pool += [total / part if _is_float(total) else total // part for part in (3, 7)]
    combined = _apply(combine, pool, pool[1:] + pool[:1])
    return (pool + [value for value in combined if value is not _Unknown])[:SAMPLES]


def _apply(combine: CombinePairs[Any], lefts: Sequence[Any], rights: Sequence[Any]) -> list[Any]:
    """Each pair combined, in one batch if nothing raises."""
    if not lefts:
        return []
    try:
        if not any(value is _Unknown for value in (*lefts, *rights)):
            return list(combine(lefts, rights))
    except Exception:
        pass
    if len(lefts) == 1:
        return [_Unknown]
    return [_apply(combine, [left], [right])[0] for left, right in zip(lefts, rights, strict=True)]


def _regrouping(combine: CombinePairs[Any], pool: Sequence[Any], differ: Callable[..., bool]) -> str | None:
    if not pool:
        return None
    a, b, c = zip(*itertools.product(pool, repeat=3), strict=True)
    lefts = _apply(combine, _apply(combine, a, b), c)
    rights = _apply(combine, a, _apply(combine, b, c))
    for left, right, *triple in zip(lefts, rights, a, b, c, strict=True):
        if differ(left, right, triple):
            return (
                f"for a, b, c = {_show(*triple)}, combine(combine(a, b), c) is {_show(left)} "
                f"and combine(a, combine(b, c)) is {_show(right)}"
            )
    return None


def _reordering(combine: CombinePairs[Any], pool: Sequence[Any]) -> str | None:
    pairs = list(itertools.combinations(pool, 2))
    a, b = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    for forward, backward, pair in zip(_apply(combine, a, b), _apply(combine, b, a), pairs, strict=True):
        if _differ_at_all(forward, backward, pair):
            return (
                f"for a, b = {_show(*pair)}, combine(a, b) is {_show(forward)} "
                f"and combine(b, a) is {_show(backward)}"
            )
    return None


def _check_identity(combine: CombinePairs[Any], identity: Any, results: Sequence[Any]) -> None:
    values = [*results[:SAMPLES], identity]
    lefts, rights = [identity] * len(values) + values, values + [identity] * len(values)
    for left, right, value, outcome in zip(
        lefts, rights, values * 2, _apply(combine, lefts, rights), strict=True
    ):
        if _differ(outcome, value, ()):
            raise InputError(
                f"{_show(identity)} is not an identity of this reducer: combine({_show(left, right)}) is "
                f"{_show(outcome)}. An identity changes nothing, as 0 does for + and -math.inf for max; "
                "apply a starting value to the result instead."
            )


def _differ_at_all(a: Any, b: Any, operands: Sequence[Any]) -> bool:
    return _differ(a, b, operands, exactly=True)


def _differ(a: Any, b: Any, operands: Sequence[Any], *, exactly: bool = False) -> bool:
    """Whether two outcomes surely differ: by more than rounding, at the scale of any number involved."""
    if a is _Unknown or b is _Unknown:
        return False
    ours, theirs = _columns(a), _columns(b)
    if len(ours) != len(theirs):
        return True
    if not (unequal := [(x, y) for x, y in zip(ours, theirs, strict=True) if _unequal(x, y)]):
        return False
    floats = [x for value in (a, b, *operands) for x in _columns(value) if _is_float(x)]
    scale = max((abs(float(x)) for x in floats if math.isfinite(x)), default=0.0)
    precision = 2.0**-11 if any(isinstance(x, np.float32) for x in floats) else 2.0**-26
    return any(
        precision * scale * (not exactly) < abs(float(x) - float(y)) < math.inf
        if _is_float(x) or _is_float(y)
        else True
        for x, y in unequal
    )


def _unequal(x: Any, y: Any) -> bool:
    """False for objects whose equality is not known to be exact and by value."""
    comparable = (int, float, np.integer, np.floating, np.bool_, str, bytes, set, frozenset)
    return isinstance(x, comparable) and isinstance(y, comparable) and bool(x != y)


def _is_float(number: Any) -> bool:
    return isinstance(number, float | np.floating)


def _columns(value: Any) -> list[Any]:
    if type(value) is dict:  # equal dicts may list their keys in different orders
        return [column for key in sorted(value, key=repr) for column in _columns(value[key])]
    if isinstance(value, tuple | list):
        return [column for item in value for column in _columns(item)]
    return list(value.flat) if isinstance(value, np.ndarray) else [value]


def _show(*values: Any) -> str:
    texts = [repr(map_leaves(_plain, value)) for value in values]
    return ", ".join(text if len(text) <= 60 else f"{text[:57]}..." for text in texts)


def _plain(leaf: Any) -> Any:
    return leaf.tolist() if isinstance(leaf, np.ndarray | np.generic) else leaf
