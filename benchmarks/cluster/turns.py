"""Contenders timed in turn, so that a slow spell of the machine falls on all alike."""

import itertools
import time


def times(contenders, rounds, warm=False):
    """The seconds of each run of each, after a first whose answers must agree, unless they are `warm`.

    A contender is a function, and another that puts its answer in a common form.
    """
    answers = {} if warm else {name: as_common(run()) for name, (run, as_common) in contenders.items()}
    for (one, ours), (other, theirs) in itertools.pairwise(answers.items()):
        if ours != theirs:
            raise SystemExit(f"{one} and {other} give different answers")
    seconds = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, (run, _) in contenders.items():
            start = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - start)
    return seconds
