"""A matrix times a vector. A record is a row, and its dot product is a map-reduce inside the mapper."""

import math

import numpy as np

import fanfold as ff


def row_times_vector(row, *, vector):
    return ff.mapreduce(lambda x, y: x * y, ff.sum, row, vector)


matrix_vector = ff.Job(row_times_vector, ff.collect)


def main(rows=500, columns=4096):
    rng = np.random.default_rng(1)
    matrix = rng.standard_normal((rows, columns))
    vector = rng.standard_normal(columns)
    result = matrix_vector(matrix, params={"vector": vector})

    print(f"A {rows} x {columns} matrix times a vector: {result[:3]} ...")
    np.testing.assert_array_equal(result, [math.fsum(row * vector) for row in matrix])


if __name__ == "__main__":
    main()
