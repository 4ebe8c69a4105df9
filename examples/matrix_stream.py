"""Products of 80 x 80 matrices that come from two Redis queues, and go to a third.

python matrix_stream.py                            fills the queues, multiplies, and checks the products
python matrix_stream.py --fill-only                only fills them, for the next command
fanfold stream run matrix_stream.py [--storm local]
"""

import argparse
import contextlib

import numpy as np

import fanfold as ff
from fanfold import stream

SIZE = 80
LEFT, RIGHT, PRODUCTS = "matrices:left", "matrices:right", "matrices:products"


def multiply(pair):
    a, b = pair
    cells = ff.mapreduce(lambda row, column: row @ column, ff.collect, ff.product(a, b.T))
    return cells.reshape(SIZE, SIZE)


def decode(item):
    """An item is a matrix's float64 numbers, row after row."""
    return np.frombuffer(item, "<f8").reshape(SIZE, SIZE)


def encode(matrix):
    return matrix.astype("<f8", copy=False).tobytes()


def random_pairs(count):
    return np.random.default_rng(1).random((count, 2, SIZE, SIZE))


def fill(client, pairs):
    for a, b in pairs:
        client.pipeline().rpush(LEFT, encode(a)).rpush(RIGHT, encode(b)).execute()


def build(options):
    topology = stream.Topology("matrix-stream")
    pairs = topology.spout("pairs", stream.from_redis_list(LEFT, RIGHT, url=options.url, parse=decode))
    products = topology.bolt("multiply", stream.kernel(multiply, on=options.on, batch=options.batch), pairs)
    topology.sink("products", stream.to_redis_list(PRODUCTS, url=options.url, format=encode), products)
    return topology


def parse_options(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--url", default="redis://localhost:6379")
    parser.add_argument("--pairs", type=int, default=500, help="how many to put in the queues")
    parser.add_argument("--fill-only", action="store_true")
    parser.add_argument("--batch", type=int, help="by default, automatic")
    parser.add_argument("--on", help="the device")
    return parser.parse_args(arguments)


def main(arguments=None):
    import redis

    options = parse_options(arguments)
    client, pairs = redis.Redis.from_url(options.url), random_pairs(options.pairs)
    if options.fill_only:
        return fill(client, pairs)
    if client.exists(LEFT, RIGHT, PRODUCTS):
        raise SystemExit(f"To check its answer, this needs {LEFT}, {RIGHT} and {PRODUCTS} to be empty.")
    fill(client, pairs)
    with build(options).start() as running:  # a queue never runs out, so it has to be stopped
        while running.metrics()["pairs"].acked < len(pairs):
            with contextlib.suppress(TimeoutError):
                running.wait(0.05)
                break

    products = np.array([decode(item) for item in client.lpop(PRODUCTS, len(pairs))])
    batch = running.metrics()["multiply"].batch_size
    print(f"{len(products):,} products, in batches of {batch:.0f}. The first: {products[0, 0, :3]} ...")
    np.testing.assert_allclose(products, pairs[:, 0] @ pairs[:, 1], rtol=1e-12)


if __name__ == "__main__":
    main()
elif __name__ == "__topology__":  # as `fanfold stream` runs it
    topology = build(parse_options())
