"""A matrix product. A record is one row of the left matrix with one column of the right."""

import numpy as np

import fanfold as ff


def row_times_column(row, column):
    return sum(x * y for x, y in zip(row, column, strict=True))


dot_products = ff.Job(row_times_column, ff.collect)


def matmul(a, b, on=None):
    return dot_products(ff.product(a, b.T), on=on).reshape(a.shape[0], b.shape[1])


def main(size=256):
    a, b = np.random.default_rng(1).random((2, size, size))
    result = matmul(a, b)

    print(f"The product of two {size} x {size} matrices: {result[0, :3]} ...")
    np.testing.assert_allclose(result, a @ b, rtol=1e-12)


if __name__ == "__main__":
    main()
