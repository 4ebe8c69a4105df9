import itertools
import random

import numpy as np
import pytest

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.partials import decided_at, exact, merge, tree
from fanfold.partials.formats import Cells, Digits, Nodes, Rows
from fanfold.partials.merging import sorted_rows


def merge_at_random(accumulator, parts, seed, combine=None):
    """Merges in a random order and grouping, with empty partials thrown in."""
    chance = random.Random(seed)
    partials = [(part,) for part in parts] + [merge([accumulator], [], combine)] * 2
    while len(partials) > 1:
        chance.shuffle(partials)
        some = chance.randint(1, 4)
        partials[:some] = [merge([accumulator], partials[:some], combine)]
    return partials[0][0]


def fold_of(keys):
    return ir.Fold("fold", keys, (ir.Value(Type.U64),), (ir.Value(Type.U64),), ir.Block(()))


@pytest.mark.parametrize("seed", range(5))
def test_digits_may_be_any_int64(seed):
    rng = np.random.default_rng(seed)
    parts = [
        Digits(int(rng.integers(-3, 3)), rng.integers(-(2**63), 2**63, (rows, 2)), np.uint8([0, rows]))
        for rows in [0, 1, 2, 4] * 20
    ]
    merged = merge_at_random(ir.Sum("sum", 2, Type.F64), parts, seed)
    for key in range(2):
        difference = exact.read_terms([(part, 0) for part in parts], key)
        total = exact.read(merged, key)
        assert difference.plus(total._replace(units=-total.units)).units == 0
    assert merged.specials.tolist() == [0, 7]
    assert len(merged.digits) <= 11


@pytest.mark.parametrize("keep", [1, 3])
def test_least_rows(keep):
    rng = np.random.default_rng(keep)
    parts = [Rows(rng.integers(-2, 2, (20, keep, 2)), rng.integers(0, keep + 1, 20)) for _ in range(4)]
    merged = sorted_rows(merge_at_random(ir.Least("least", 20, (Type.I64,) * 2, keep), parts, 0), keep)
    for key in range(20):
        rows = [row for part in parts for row in part.rows[key, : part.filled[key]].tolist()]
        assert merged.rows[key, : merged.filled[key]].tolist() == sorted(rows)[:keep]


def test_nodes_coalesce_in_batches():
    batches = []

    def combine(fold, left, right):
        batches.append(len(left[0]))
        return (left[0] * 3 + right[0] * 5,)

    def expected(level, index):
        if level == 0:
            return index if index % 3 and index < 100 else None
        left, right = expected(level - 1, 2 * index), expected(level - 1, 2 * index + 1)
        return right if left is None else left if right is None else left * 3 + right * 5

    parts = [Nodes({(0, index): (index,) if index % 3 else None}) for index in range(100)]
    nodes = {node: (expected(*node),) for node in [(6, 0), (5, 2), (2, 24)]}
    assert merge([fold_of(None)], [(part,) for part in parts], combine)[0].nodes == nodes
    assert len(batches) == 6
    assert merge_at_random(fold_of(None), parts, 1, combine).nodes == nodes


def test_nodes_cover_a_span_once():
    for start, stop in itertools.combinations(range(40), 2):
        covered = [
            range(index << level, index + 1 << level) for level, index in tree.nodes_covering(start, stop)
        ]
        assert list(itertools.chain(*covered)) == list(range(start, stop))


def test_cells():
    rng = np.random.default_rng(4)
    parts = [Cells(rng.random(30) < 0.3, (rng.integers(1, 99, 30, np.uint64),)) for _ in range(5)]
    expected = sum(part.columns[0] * part.present for part in parts)
    merged = merge_at_random(fold_of(30), parts, 2, lambda fold, left, right: (left[0] + right[0],))
    assert (merged.columns[0] * merged.present).tolist() == expected.tolist()


def test_a_job_is_decided_once_every_accumulator_has_stopped():
    stopping = ir.Least("any", None, (Type.I64,), stops=True)
    at_5, at_9 = (Rows(np.array([[[position]]]), np.array([1])) for position in (5, 9))
    (empty,) = merge([stopping], [], None)
    assert decided_at([stopping, stopping], (at_9, at_5)) == 9
    assert decided_at([stopping, stopping], (at_5, empty)) is None
    assert decided_at([stopping, ir.Least("min", None, (Type.I64,))], (at_5, at_9)) is None
    assert decided_at([], ()) is None
