"""Tries many random mappers: `PYTHONPATH=tests python -m random_programs 0 --seconds 3600 --devices all`."""

import argparse
import itertools
import math
import os
import sys
import tempfile

from random_programs.campaign import QUICK, SLOW, Campaign


def main():
    parser = argparse.ArgumentParser(description="Compare Python and every device on random mappers.")
    parser.add_argument("start", type=int, help="the first seed")
    parser.add_argument("stop", type=int, nargs="?", help="the seed to stop before")
    parser.add_argument("--seconds", type=float, help="stop after this long; slow devices then take turns")
    parser.add_argument(
        "--devices",
        nargs="+",
        default=QUICK,
        choices=[*QUICK, *SLOW, "all"],
        help="beside the interpreters; cuda is the stand-in for libcuda, and fpga the simulator",
    )
    parser.add_argument("--interpreters", dest="devices", action="store_const", const=(), help="and no other")
    parser.add_argument("--no-shrink", action="store_true", help="print only what differs, not the program")
    options = parser.parse_args()
    campaign = Campaign(QUICK + SLOW if "all" in options.devices else options.devices, not options.no_shrink)
    try:
        for seed in itertools.count(options.start):
            if seed == options.stop or campaign.seconds >= (options.seconds or math.inf):
                break
            if failure := campaign.attempt(seed, takes_turns=options.seconds is not None):
                print(failure, flush=True)
    finally:
        print(campaign.summary(), flush=True)
        campaign.close()
    return bool(campaign.failures)


with tempfile.TemporaryDirectory() as folder:
    os.environ.setdefault("FANFOLD_CACHE", folder)
    os.environ.setdefault("POCL_CACHE_DIR", folder)
    sys.exit(main())
