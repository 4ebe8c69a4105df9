"""The Mandelbrot set. Neighbouring pixels share SIMD registers, though their loops end at different times."""

import numpy as np

import fanfold as ff

LIMIT = 256


def escape_time(imaginary, real):
    x = y = 0.0
    steps = 0
    while steps < LIMIT and x * x + y * y <= 4:
        x, y = x * x - y * y + real, 2 * x * y + imaginary
        steps += 1
    return steps


escape_times = ff.Job(escape_time, ff.collect)


def axes(size):
    return np.linspace(-1.25, 1.25, size), np.linspace(-2, 0.5, size)


def numpy_escape_times(imaginary, real):
    x, y, steps = np.zeros((3, len(imaginary), len(real)))
    with np.errstate(all="ignore"):  # points that have escaped run on to infinity
        for _ in range(LIMIT):
            steps += x * x + y * y <= 4
            x, y = x * x - y * y + real, 2 * x * y + imaginary[:, np.newaxis]
    return steps


def main(size=289):
    imaginary, real = axes(size)
    image = escape_times(ff.product(imaginary, real)).reshape(size, size)

    for row in image[::12, ::4]:
        print("".join(" .:-=+*%#"[int(np.log2(steps))] for steps in row))
    np.testing.assert_array_equal(image, numpy_escape_times(imaginary, real))


if __name__ == "__main__":
    main()
