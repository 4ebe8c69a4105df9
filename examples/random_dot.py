"""The dot product of two random vectors that are never stored: each element is drawn where it is used."""

import math

import numpy as np

import fanfold as ff


def random_product(rng):
    x, y = rng.random(2, dtype=np.float32)
    return x * y


random_dot = ff.Job(random_product, ff.sum)


def main(length=2**25):
    result = random_dot(ff.trials(length, seed=1))
    # A product of two uniform numbers has mean 1/4 and variance 7/144.
    expected = length / 4
    deviation = math.sqrt(length * 7 / 144)

    print(f"Dot product of {length:,} random elements: {result:,.1f}")
    print(f"Expected: {expected:,.1f} +/- {deviation:,.1f}")
    np.testing.assert_allclose(result, expected, atol=4 * deviation)


if __name__ == "__main__":
    main()
