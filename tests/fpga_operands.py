"""Operands that stress arithmetic, and the results that NumPy gives for them."""

import itertools
import math

import numpy as np

from fanfold.compiler.operations import evaluate
from fanfold.compiler.types import Type


def unsigned(type):
    return np.dtype(f"u{type.dtype.itemsize}")


def edges(type):
    if not type.is_float:
        powers = [(1 << bit) + step for bit in (1, 7, type.bits // 2, type.bits - 2) for step in (-1, 0, 1)]
        numbers = {0, type.low, type.low + 1, type.high, type.high - 1, *powers, *(-x for x in powers)}
        return np.array(sorted(x for x in numbers if type.low <= x <= type.high), type.dtype)
    info = np.finfo(type.dtype)
    tiny, whole = info.smallest_subnormal, 2.0**info.nmant
    sizes = [0, tiny, 3 * tiny, info.tiny - tiny, info.tiny, info.eps / 2, 0.5, 1 - info.epsneg, 1]
    sizes += [1 + info.eps, 1.5, 2.5, whole - 0.5, whole, 2.0**31, info.max / 2, info.max, math.inf, math.nan]
    return np.array([*sizes, *(-size for size in sizes)], type.dtype)


def _patterns(rng, count, bits):
    """Random bits, half of them with long runs of zeros or ones: these make ties and long carries."""
    words = rng.integers(0, 1 << bits, count, np.uint64, endpoint=False)
    start, stop = np.sort(rng.integers(0, bits + 1, (2, count)).astype(np.uint64), axis=0)
    start[rng.random(count) < 0.5] = 0
    run = ((np.uint64(1) << stop) - np.uint64(1)) ^ ((np.uint64(1) << start) - np.uint64(1))
    style = rng.integers(0, 4, count)
    return np.where(style == 0, words | run, np.where(style == 1, words & ~run, words))


def random_values(rng, count, type):
    if not type.is_float:
        words = _patterns(rng, count, type.bits).astype(type.dtype)
        return words >> (rng.integers(0, type.bits, count) * (rng.random(count) < 0.7)).astype(type.dtype)
    info = np.finfo(type.dtype)
    top, near = 2 * info.maxexp - 1, rng.integers(-info.nmant - 4, info.nmant + 5, count)
    centres = rng.choice([0, top // 4, top // 2, top // 2, top // 2 + 30, 3 * top // 4, top], count)
    fields = np.where(
        rng.random(count) < 0.3, rng.integers(0, top, count), np.clip(centres + near, 0, top - 1)
    )
    fractions = _patterns(rng, count, info.nmant)
    fractions >>= (rng.integers(0, info.nmant, count) * (fields == 0)).astype(np.uint64)
    signs = rng.integers(0, 2, count).astype(np.uint64) << np.uint64(type.bits - 1)
    return (
        (signs | fields.astype(np.uint64) << np.uint64(info.nmant) | fractions)
        .astype(unsigned(type))
        .view(type.dtype)
    )


def nearly_cancelling(rng, factors, type):
    count = len(factors[0])
    with np.errstate(all="ignore"):
        opposite = (-np.prod(factors, axis=0)).view(unsigned(type))
    nudges = rng.integers(-2, 3, count) << rng.integers(0, 26, count) * rng.integers(0, 2, count)
    return (opposite + nudges.astype(unsigned(type))).view(type.dtype)


def operands_for(rng, count, type, arity):
    """Every combination of edges, then random values. Some of the last operands nearly cancel the others."""
    grid = np.array(list(itertools.product(edges(type), repeat=arity)), type.dtype).T
    columns = [random_values(rng, count, type) for _ in range(arity)]
    if type.is_float and arity > 1:
        columns[-1] = np.where(
            rng.random(count) < 0.25, nearly_cancelling(rng, columns[:-1], type), columns[-1]
        )
    return [np.concatenate(pair) for pair in zip(grid, columns, strict=True)]


_NUMPY = {
    **{name: getattr(np, name) for name in ("add", "abs", "sqrt", "floor", "ceil", "trunc", "rint")},
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "copysign": np.copysign,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "floordiv": np.floor_divide,
    "mod": np.mod,
}


def expected(opcode, operands, type, result_type):
    """The results, and which of them the IR specifies."""
    a, specified = operands[0], np.ones(len(operands[0]), bool)
    with np.errstate(all="ignore"):
        if opcode in ("floordiv", "mod"):
            specified = operands[1] != 0
        if opcode == "copysign" or (opcode == "bitcast" and type.is_float):
            specified = ~np.isnan(operands[-1])
        if opcode == "convert" and not result_type.is_float:
            whole = np.trunc(a.astype(np.float64))
            specified = (whole >= result_type.low) & (whole < float(result_type.high + 1))
        if opcode in ("convert", "bitcast"):
            return (a.astype if opcode == "convert" else a.view)(result_type.dtype), specified
        if opcode in _NUMPY:
            return _NUMPY[opcode](*operands), specified
    rows = zip(*(operand.tolist() for operand in operands), strict=True)
    return np.array([evaluate(opcode, type, result_type, row) for row in rows], result_type.dtype), specified


def assert_same(got, wanted, specified, operands, label):
    same = got.view(f"u{got.itemsize}") == wanted.view(f"u{got.itemsize}")
    wrong = np.flatnonzero(specified & ~same & ~((got != got) & (wanted != wanted)))
    examples = [(*(operand[i] for operand in operands), got[i], wanted[i]) for i in wrong[:3]]
    assert not examples, f"{label}: {len(wrong)} wrong, as (operands, result, expected): {examples}"


FLOATS = Type.F32, Type.F64
ARITIES = {
    **dict.fromkeys(["neg", "abs", "sqrt", "floor", "ceil", "trunc", "rint"], 1),
    **dict.fromkeys(["add", "sub", "mul", "div", "copysign", "eq", "ne", "lt", "le"], 2),
    "fma": 3,
}
