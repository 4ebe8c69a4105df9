import argparse
import sys

import fanfold as ff
from benchmarks.gpu import timing, workloads
from benchmarks.gpu.corpus import run_corpus
from benchmarks.tables import print_heading, print_row


def parse(arguments):
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.gpu", description="The corpus and the benchmarks on a GPU."
    )
    parser.add_argument("workloads", nargs="*", help=f"by default, all: {', '.join(workloads.WORKLOADS)}")
    parser.add_argument("--kind", choices=["cuda", "opencl"], default="cuda")
    parser.add_argument("--index", type=int, default=0)
    parser.add_argument("--only", choices=["corpus", "benchmarks"])
    parser.add_argument("--peers", nargs="*", choices=timing.PEERS, default=list(timing.PEERS))
    parser.add_argument("--scale", type=float, default=1.0, help="of each workload's size")
    parser.add_argument("--rounds", type=int, default=5, help="the best is kept")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.workloads if name not in workloads.WORKLOADS]:
        parser.error(f"unknown workload {unknown[0]!r}")
    if options.scale <= 0 or options.rounds < 1:
        parser.error("--scale and --rounds must be positive")
    return options


def run_benchmarks(device, options):
    size = workloads.array_bytes(device.open().capabilities, options.scale)
    copy = timing.copy_rate(device, size, options.rounds)
    print(f"Copy bandwidth: {copy / 1e9:.4g} GB/s, read and written, over {size / 2**20:,.0f} MiB\n")
    print_heading("workload", "a second", timing.FANFOLD, *options.peers, "target")
    failures = {}
    for name in options.workloads or workloads.WORKLOADS:
        workload = workloads.WORKLOADS[name](size, options.scale)
        rates = timing.measure(workload, device, options.peers, options.rounds)
        cells = (f"{rate / 1e9:.4g}" if isinstance(rate, float) else "did not run" for rate in rates.values())
        print_row(name, workload.unit, *cells, timing.judged(workload, rates, copy))
        failures |= {
            f"{peer}: {rate!r:.300}": None for peer, rate in rates.items() if not isinstance(rate, float)
        }
    print("", *failures, sep="\n")


def main(arguments=None):
    options = parse(arguments)
    try:
        device = getattr(ff, options.kind)(options.index)
        capabilities = device.open().capabilities
    except ff.Error as error:
        return str(error)
    print(f"{device.name}: {capabilities.model}{'' if capabilities.is_gpu else ', which is not a GPU'}\n")
    has_passed = options.only == "benchmarks" or run_corpus(device)
    if options.only != "corpus":
        run_benchmarks(device, options)
    return 0 if has_passed else "The corpus failed."


if __name__ == "__main__":
    sys.exit(main())
