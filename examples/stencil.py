"""A stencil over an image: Sobel's edge detector. A record is a pixel, and it reads its neighbours."""

import numpy as np

import fanfold as ff


def edge_strength(y, x, *, image):
    left = image[y - 1, x - 1] + 2 * image[y, x - 1] + image[y + 1, x - 1]
    right = image[y - 1, x + 1] + 2 * image[y, x + 1] + image[y + 1, x + 1]
    above = image[y - 1, x - 1] + 2 * image[y - 1, x] + image[y - 1, x + 1]
    below = image[y + 1, x - 1] + 2 * image[y + 1, x] + image[y + 1, x + 1]
    return np.sqrt((right - left) ** 2 + (below - above) ** 2)


edge_strengths = ff.Job(edge_strength, ff.collect)


def edges(image, on=None):
    """Of every pixel that has eight neighbours."""
    height, width = image.shape
    inside = ff.product(range(1, height - 1), range(1, width - 1))
    return edge_strengths(inside, params={"image": image}, on=on).reshape(height - 2, width - 2)


def noisy_disc(size):
    y, x = np.ogrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    return (x * x + y * y < 0.6) + np.random.default_rng(1).random((size, size), np.float32) / 10


def main(size=482):
    image = noisy_disc(size)
    result = edges(image)

    for row in result.reshape(20, -1, 40, (size - 2) // 40).max(axis=(1, 3)):
        print("".join("#" if strength > 2 else "." for strength in row))
    windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3))
    sobel = np.outer([1, 2, 1], [-1, 0, 1])
    known = np.hypot(np.tensordot(windows, sobel), np.tensordot(windows, sobel.T))
    np.testing.assert_allclose(result, known, atol=1e-5)


if __name__ == "__main__":
    main()
