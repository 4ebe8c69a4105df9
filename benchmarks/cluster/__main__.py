"""Times jobs on MPI ranks against their targets, and prints Markdown. It needs two idle cores."""

import argparse

from benchmarks.cluster import pipelining, ranks, words

MEASUREMENTS = {
    "threads": ranks.against_threads,
    "overhead": ranks.overhead,
    "words": words.against_peers,
    "pipelining": pipelining.over_shared_memory,
    "pipelining-tcp": pipelining.over_tcp,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("measurement", choices=MEASUREMENTS)
    parser.add_argument("--rounds", type=int, default=3, help="turns for each contender (default: 3)")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the size of the work")
    options = parser.parse_args()
    if options.rounds < 1 or not options.scale > 0:
        parser.error("--rounds and --scale must be positive")
    MEASUREMENTS[options.measurement](options.scale, options.rounds)


if __name__ == "__main__":
    main()
