"""Contenders timed in turn, so that a slow spell of the machine falls on all alike."""

import time


def times(contenders, rounds):
    """The seconds of each run of each, after a first whose answers must agree. A contender is a function,
    and another that puts its answer in a common form, outside its time.
    """
    answers = {name: as_common(run()) for name, (run, as_common) in contenders.items()}
    first, *others = answers
    for name in others:
        if answers[name] != answers[first]:
            raise SystemExit(f"{name} and {first} give different answers")
    seconds = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, (run, _) in contenders.items():
            start = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - start)
    return seconds
