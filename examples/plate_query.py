"""A continuous query: cameras report plates and speeds, and a table is scanned for each speeder's owner.

python plate_query.py                              a finite stream, with its answer checked
fanfold stream run plate_query.py [--storm local] -- --output tickets.jsonl
"""

import argparse
import itertools

import numpy as np

import fanfold as ff
from fanfold import stream

# A plate is its eight characters, read as one number.
OWNER = np.dtype(
    [("plate", np.uint64), ("ssn", np.uint32), ("name", np.uint8, 20), ("address", np.uint8, 32)]
)
SPEED_LIMIT = 110
UNREGISTERED = 0.1  # of the plates that are seen


def find_owner(sighting, *, owners, limit):
    plate, speed = sighting
    if speed <= limit:
        return None
    row = ff.mapreduce(lambda row: row if owners[row].plate == plate else None, ff.first, range(len(owners)))
    return None if row is None else (plate, speed, owners[row].ssn, owners[row].name)


def ticket(found):
    plate, speed, ssn, name = found
    text = int(plate).to_bytes(8, "little").decode()
    return {"plate": text, "speed": speed, "ssn": f"{ssn:09}", "name": bytes(name).decode().title()}


def plates_of(numbers):
    """Such as ABC-1234, and all different."""
    scrambled = numbers * 48_271 % (26**3 * 10**4)
    letters = [ord("A") + scrambled // 10**4 // 26**place % 26 for place in range(3)]
    digits = [ord("0") + scrambled // 10**place % 10 for place in range(4)]
    characters = [*letters, np.full(len(numbers), ord("-")), *digits]
    return np.stack(characters, axis=1, dtype=np.uint8, casting="unsafe").view(np.uint64)[:, 0]


def random_owners(rows):
    rng, owners = np.random.default_rng(1), np.zeros(rows, OWNER)
    owners["plate"], owners["ssn"] = plates_of(np.arange(rows)), rng.integers(10**9, size=rows)
    for text in "name", "address":
        owners[text] = rng.integers(ord("a"), ord("z") + 1, owners[text].shape, np.uint8)
        owners[text][:, 8] = ord(" ")
    return owners


def random_sightings(rows):
    rng = np.random.default_rng(2)
    while True:
        plates = plates_of(rng.integers(int(rows / (1 - UNREGISTERED)), size=4096))
        yield from zip(plates.tolist(), rng.integers(100, 200, len(plates)).tolist(), strict=True)


def query(owners, **options):
    return stream.kernel(find_owner, params={"owners": owners, "limit": SPEED_LIMIT}, **options)


def build(options, sink):
    topology = stream.Topology("plate-query")
    sightings = topology.spout("cameras", itertools.islice(random_sightings(options.rows), options.queries))
    found = topology.bolt(
        "query", query(random_owners(options.rows), on=options.on, batch=options.batch), sightings
    )
    topology.sink("printer", sink, topology.bolt("tickets", ticket, found))
    return topology


def parse_options(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=100_000, help="of the table, of 64 bytes each")
    parser.add_argument("--queries", type=int, default=5000)
    parser.add_argument("--batch", type=int, help="by default, automatic")
    parser.add_argument("--on", help="the device")
    parser.add_argument(
        "--output", help="under `fanfold stream`, a JSON Lines file; by default they are printed"
    )
    return parser.parse_args(arguments)


def main(arguments=None):
    options, tickets = parse_options(arguments), []
    metrics = build(options, tickets.append).run()["query"]
    print(f"{metrics.acked:,} queries of {options.rows:,} rows, in batches of {metrics.batch_size:.0f},")
    print(f"gave {len(tickets):,} tickets, such as", *tickets[:1])

    owners = random_owners(options.rows)
    rows = {plate: row for row, plate in enumerate(owners["plate"].tolist())}
    known = [
        ticket((plate, speed, owners["ssn"][rows[plate]], owners["name"][rows[plate]]))
        for plate, speed in itertools.islice(random_sightings(options.rows), options.queries)
        if speed > SPEED_LIMIT and plate in rows
    ]
    assert tickets == known


if __name__ == "__main__":
    main()
elif __name__ == "__topology__":  # as `fanfold stream` runs it
    chosen = parse_options()
    topology = build(chosen, stream.to_jsonl(chosen.output) if chosen.output else print)
