import numpy as np
import pytest

RNG = np.random.default_rng(9)
# Small whole numbers, so that sums are exact in any order and NumPy's own are the truth.
ROWS = RNG.integers(-5, 6, (11, 3)).astype(float)
MATRICES = RNG.integers(-5, 6, (7, 4, 3)).astype(np.float32)
LONG_ROWS = RNG.integers(-5, 6, (5, 90)).astype(float)


def test_indexing(agrees):
    agrees(
        lambda n, a, m: (a[n], a[-1], m[n, n % 3], m[n][-1], m[:, 1][n], len(m), m.size),
        range(-5, 5),
        a=LONG_ROWS[0],
        m=ROWS,
    )


def test_an_index_out_of_range_raises(fails):
    text = fails(IndexError, 11, lambda n, m: m[n, 0], range(50), m=ROWS)
    assert "index 11 is out of bounds for axis 0 with size 11" in text
    fails(IndexError, 4, lambda n, m: m[0, -n], range(50), m=ROWS)
    fails(IndexError, 0, lambda n, a: a[n], range(3), a=np.zeros(0))


def test_slices_with_run_time_bounds(agrees):
    def windows(i, a):
        return a[i : i + 3].sum(), len(a[i:]), a[:i:2].sum(), a[i::-3].sum(), len(a[5:i:-1])

    agrees(windows, range(-14, 14), a=LONG_ROWS[0, :10])


def test_a_stencil(agrees):
    image, kernel = LONG_ROWS.reshape(15, 30), ROWS[:3]
    agrees(
        lambda i, image, kernel: (image[i - 1 : i + 2, i : i + 3] * kernel).sum(),
        range(1, 14),
        image=image,
        kernel=kernel,
    )


@pytest.mark.parametrize("rows", [ROWS, ROWS.astype(np.int32), LONG_ROWS], ids=["small", "ints", "long"])
def test_elementwise_operators(agrees, rows):
    agrees(lambda row, v: (row * 2 - v, (row / 4) ** 2, -abs(row), row > v, row % 3), rows, v=rows[0])


def test_broadcasting(agrees):
    agrees(
        lambda m, v: (m - v, m[:, :1] * v, v[:, None] + v, m.T[None] + [1, 2, 3, 4], m[..., 0]),
        MATRICES,
        v=ROWS[0],
    )


def test_ufuncs(agrees):
    agrees(
        lambda r: (
            np.sqrt(np.abs(r)),
            np.maximum(r, 1),
            np.where(r > 0, r, 7),
            r.clip(-1, 2),
            np.round(r / 3, 1),
        ),
        ROWS,
    )


@pytest.mark.parametrize("axis", [None, 0, -1])
def test_reductions(agrees, axis):
    def reduce(m):
        return (
            (
                m.sum(axis),
                np.mean(m, axis=axis),
                (m > 0).sum(axis, keepdims=True),
                np.linalg.norm(m, axis=axis),
            ),
            (m.min(axis), np.max(m, axis), m.argmin(axis), np.argmax(m, axis)),
            ((m > 2).any(axis), np.all(m > -5, axis)),
        )

    agrees(reduce, MATRICES)


def test_reductions_of_long_rows(agrees):
    agrees(
        lambda row: (row.sum(), row.mean(), row.min(), row.argmax(), row[:4].var(), row[:5].prod()), LONG_ROWS
    )


def test_nan_wins_a_minimum(agrees):
    agrees(
        lambda row: (row.min(), row.argmin(), row.argmax(), np.sort(row)),
        np.array([[2, np.nan, 1, np.nan], [3, 1, 1, 3]]),
    )


def test_sums_run_left_to_right(collect):
    rows = RNG.random((4, 200))
    assert collect(lambda row: row.sum(), rows).tolist() == np.cumsum(rows, axis=1)[:, -1].tolist()


def test_products(agrees):
    def products(m, v):
        return m @ v, v @ m.T, m.T @ m, np.dot(v, v), np.outer(v, m[0]), np.cross(m[0], m[1] + 9)

    agrees(products, MATRICES + 6, v=ROWS[0] + 6)
    agrees(lambda row, v: row @ v, LONG_ROWS, v=LONG_ROWS[1])


def test_a_product_of_unequal_lengths_raises(fails):
    fails(ValueError, 0, lambda row, v: row @ v, LONG_ROWS, v=np.ones(7))


def test_making_arrays(agrees):
    def make(n):
        return (
            np.array([n, 2.5]),
            np.array([[n, 1], (2, 3)], np.uint8),
            np.full(2, n),
            np.ones((2, 1), bool),
            np.arange(1, 7).reshape(2, -1) * n,
            np.eye(2),
            np.zeros_like(np.float32([n])),
            np.cumsum([n, 1, n]),
            np.concatenate([np.ones(1), [n, 4]]),
        )

    agrees(make, range(4))


@pytest.mark.parametrize("size", [3, 20, 300])
def test_local_arrays(agrees, size):
    def sieve(n, size):
        marks = np.zeros(size, np.uint8)
        for i in range(n):
            marks[i * 7 % size] += 100
        marks[1::2] ^= 1
        return marks[n % size], marks.sum(), marks[:3]

    agrees(sieve, range(0, 60, 7), size=size)


def test_views_share_memory(agrees):
    def mapper(m, n):
        local = m.copy()
        column, flat = local[:, 1], local.reshape(-1)
        column += n
        flat[n] = 9
        local[1:] = local[:-1]
        x, y, z = local[2]
        return local, x + y + z

    agrees(mapper, MATRICES, range(7))


@pytest.mark.parametrize("rows", [ROWS, LONG_ROWS], ids=["small", "long"])
def test_an_array_rebound_in_a_loop(agrees, rows):
    def iterate(row, n):
        position, before = row, row
        for _ in range(n):
            before, position = position, position / 2 + before
        return position[:3], before[-1]

    agrees(iterate, rows, range(len(rows)))


def test_a_branch_chooses_between_arrays(agrees):
    agrees(
        lambda row, v: (row if row[0] > 0 else v * 2) + (row[:2] if row[1] > 0 else row[1:])[0],
        ROWS,
        v=ROWS[0],
    )


def test_an_array_of_indexes(agrees):
    agrees(lambda picks, table: (table[picks], table[[0, 2]]), ROWS.astype(int), table=ROWS)


def test_searchsorted(agrees):
    edges = np.array([-2.0, 0.0, 0.0, 3.0])
    agrees(
        lambda x, a: (np.searchsorted(a, x), a.searchsorted(x, side="right")),
        np.append(ROWS[:, 0], np.nan),
        a=edges,
    )


def test_structured_params(agrees):
    table = np.zeros(5, [("flag", "u1"), ("price", ">f8"), ("name", "U3"), ("corner", "i2", 2)])
    table["price"], table["corner"] = np.arange(5) / 2, np.arange(10).reshape(5, 2)
    agrees(lambda i, t: (t[i]["price"], t["corner"][i, 1], t[1:][i - 1]["corner"], len(t)), range(5), t=table)


@pytest.mark.parametrize(
    "matrix",
    [
        ROWS.T,
        ROWS[::-2],
        ROWS.astype(">f4"),
        np.broadcast_to(ROWS[0], (3, 3)),
        np.frombuffer(b"." + ROWS.tobytes(), offset=1).reshape(-1, 3),
    ],
    ids=["transposed", "reversed", "big-endian", "broadcast", "unaligned"],
)
def test_params_of_any_memory_layout(agrees, matrix):
    agrees(lambda i, m: (m[i, 1], m[i].sum(), m[:, i].sum()), range(3), m=matrix)


@pytest.mark.parametrize("rows", [ROWS, LONG_ROWS.astype(np.float32)], ids=["small", "long"])
def test_arrays_added_to_a_zero(agrees, rows):
    def totals(row, others):
        force = 0.0
        for other in others:
            force += other - row
        return force, sum(row * k for k in range(40)), sum(others)

    agrees(totals, rows, others=rows)


def test_assignment_through_a_mask(agrees):
    def rectified(m):
        local = m.copy()
        local[local < 0] = 0
        return local

    agrees(rectified, MATRICES)


def test_a_reshaped_column_is_a_view(agrees):
    def mapper(n):
        local = np.zeros((4, 4))
        local[:, :1].reshape(-1)[1] = n
        local[:, ::2].reshape(-1)[5] = 7
        return local

    agrees(mapper, range(3))
