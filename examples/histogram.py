"""A histogram with NumPy's bins, and a count of the values that fall outside them."""

import numpy as np

import fanfold as ff

BINS = 100
RANGE = (-4.0, 4.0)

histogram = ff.Job(lambda x: x, ff.histogram(BINS, RANGE))


def main(count=2**22):
    values = np.random.default_rng(1).standard_normal(count)
    result = histogram(values)

    for edge, height in zip(result.edges[:-1:5], result.values[::5], strict=True):
        print(f"{edge:5.1f} {'#' * round(60 * height / result.values.max())}")
    print(f"{result.underflow} values lie below the bins, and {result.overflow} above")
    np.testing.assert_array_equal(result.values, np.histogram(values, BINS, RANGE)[0])
    np.testing.assert_equal(result.underflow, np.count_nonzero(values < RANGE[0]))
    np.testing.assert_equal(result.overflow, np.count_nonzero(values > RANGE[1]))


if __name__ == "__main__":
    main()
