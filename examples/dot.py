"""The dot product of two arrays: their products are added exactly, and rounded once."""

import math

import numpy as np

import fanfold as ff

dot = ff.Job(lambda x, y: x * y, ff.sum)


def main(length=2**24):
    a, b = np.random.default_rng(1).random((2, length), dtype=np.float32)
    run = dot.run(a, b)
    known = math.fsum(a * b)

    print(f"Dot product of {length:,} float32 elements")
    print(f"  result        {run.value!r}")
    print(f"  known answer  {known!r} (math.fsum)")
    print(f"  rate          {run.report.rate / 1e6:,.0f} million elements/s")
    np.testing.assert_equal(run.value, known)


if __name__ == "__main__":
    main()
