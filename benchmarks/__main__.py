"""Times fanfold beside its peers at equal thread counts, and judges the project's targets.

A whole run rewrites the tables and charts of docs/performance.md. Any other only prints them.
"""

import argparse

from benchmarks import machine, memory, page, sections, worker
from benchmarks.measuring import PARTS, measured
from benchmarks.results import PUBLISHED, UNFINISHED, Results

THREAD_COUNTS = sorted({1, min(2, worker.cores()), worker.cores()})


def main(arguments=None):
    options = parse_arguments(arguments)
    if options.redraw:
        publish(Results.load(PUBLISHED))
        return
    results = starting_results(options)
    done = results.parts if options.resume else {}
    waiting = [name for name in options.parts if name not in done]
    for name, part in measured(list(waiting), options.threads, options.scale, options.rounds):
        results.parts[name] = part
        waiting.remove(name)
        if options.is_whole:
            results.save(UNFINISHED)
    for name, text in sections.all_of(results).items():
        if text:
            print(f"## {name.capitalize()}\n\n{text}\n")
    if waiting:
        advice = " The rest is kept: --resume goes on from there." * options.is_whole
        raise SystemExit(f"Failed: {', '.join(waiting)}. The page is as it was.{advice}")
    if options.is_whole or options.update:
        publish(results)
    if options.is_whole:
        UNFINISHED.unlink()


def starting_results(options):
    here = worker.once(worker.cores(), machine.description)
    if not (options.resume or options.update):
        return Results(here)
    path = UNFINISHED if options.resume else PUBLISHED
    if not path.exists():
        raise SystemExit(f"There is no {path} to add to. Make a whole run first.")
    earlier = Results.load(path)
    if earlier.machine != here:
        raise SystemExit(
            f"{path} is from another machine, or other versions of the software. Make a whole run."
        )
    return earlier


def publish(results):
    results.save(PUBLISHED)
    page.write(Results.load(PUBLISHED))  # as it was rounded, so that --redraw changes nothing
    print(f"Wrote {page.PAGE} and its charts.")


def parse_arguments(arguments):
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--threads", nargs="+", type=int, default=THREAD_COUNTS, help="default: 1, 2 and all")
    parser.add_argument("--rounds", type=int, default=4, help="turns for each contender (default: 4)")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies each job's size")
    parser.add_argument("--no-memory", dest="memory", action="store_false", help="skip the memory checks")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--update", action="store_true", help="put the named parts' new figures on the page")
    action.add_argument("--resume", action="store_true", help="finish a whole run that was cut short")
    action.add_argument("--redraw", action="store_true", help="rewrite the page from the saved figures")
    options = parser.parse_args(arguments)

    options.threads = sorted(set(options.threads))
    is_standard = options.scale == 1 and options.threads == THREAD_COUNTS
    options.is_whole = is_standard and not options.parts
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"unknown part {unknown[0]!r}: choose from {', '.join(PARTS)}")
    if not all(1 <= threads <= worker.cores() for threads in options.threads):
        parser.error(f"thread counts must be from 1 to {worker.cores()}")
    if options.rounds < 1 or not options.scale > 0:
        parser.error("--rounds and --scale must be positive")
    if options.update and not (is_standard and options.parts):
        parser.error("--update needs the names of parts, at the default --scale and --threads")
    if options.resume and not options.is_whole:
        parser.error("--resume is for a whole run, at the default --scale and --threads")
    has_memory = options.memory and memory.can_measure()
    options.parts = [name for name in dict.fromkeys(options.parts or PARTS) if name != "memory" or has_memory]
    return options


if __name__ == "__main__":
    main()
