import numpy as np

RNG = np.random.default_rng(5)
ROWS = RNG.integers(-5, 6, (9, 4)).astype(float)
KNOTS, LEVELS = np.array([-3.0, 0.0, 0.7, 4.0]), np.array([1.0, 0.1, np.inf, 2.0])


def test_running_along_an_array(agrees):
    def along(row):
        grid = np.stack([row, row * row], axis=1)
        peaks = np.maximum.accumulate(row)
        return (
            np.cumprod(row.astype(np.int8)),
            peaks,
            np.diff(row, 2),
            np.diff(grid, axis=0),
            np.diff(row > 0),
        )

    agrees(along, ROWS)


def test_making_arrays(agrees):
    def made(row):
        lines = np.linspace(row[0], 0.7, 4), np.linspace(np.float32(row[1]), 1, 3, endpoint=False)
        return (
            *lines,
            np.append(row, 1),
            np.diag(row[:2]),
            np.diag(row.reshape(2, 2)),
            row.argsort(kind="stable"),
        )

    agrees(made, ROWS)


def test_curves(agrees):
    points = np.array([-4, -3, -0.1, 0, 0.3, 0.7, 1, 4, 5, np.nan])
    agrees(
        lambda x: (np.interp(x, KNOTS, LEVELS), np.interp(x, KNOTS, KNOTS, 9), np.polyval(KNOTS, x)), points
    )


def test_averages_and_closeness(agrees, fails):
    def compared(row):
        near = np.isclose(row * (1 + 1e-6), [np.inf, row[1], 0, 4]), np.allclose(row, row + 1e-7)
        return np.average(row, weights=[1, 2, 3, 1]), *near

    agrees(compared, ROWS)
    fails(ZeroDivisionError, 1, lambda n: np.average(KNOTS, weights=[1, -n, 0, 0]), range(3))
