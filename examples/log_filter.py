"""A log filter: the lines of a service's slow failures, in their order."""

import tempfile
from pathlib import Path

import numpy as np

import fanfold as ff

WANTED = {"service": b"/api/", "slower_than": 100}


def slow_failure(line, *, service, slower_than):
    _time, _host, _method, path, status, milliseconds = line.split()
    if int(status) >= 500 and path.startswith(service) and int(milliseconds) > slower_than:
        return line


slow_failures = ff.Job(slow_failure, ff.collect)


def write_log(path, lines):
    """Lines such as `2026-03-14T09:26:53 web-12 GET /api/orders/589 503 140`."""
    rng = np.random.default_rng(1)
    places = [b"/api/orders", b"/api/users", b"/api/search/suggestions", b"/static/images", b"/help"]
    times = [b"2026-03-14T09:%02d:%02d " % divmod(second, 60) for second in range(3600)]
    fields = [
        [b"web-%d %b " % (host, method) for host in range(40) for method in (b"GET", b"GET", b"POST")],
        [b"%b/%d " % (place, page) for place in places for page in range(2000)],
        [b"200 "] * 40 + [b"304 "] * 5 + [b"404 "] * 3 + [b"500 ", b"503 "],
        [b"%d\n" % milliseconds for milliseconds in rng.lognormal(4, 1, 1000)],
    ]
    columns = [np.array(times, object)[np.arange(lines) * len(times) // lines]]
    columns += [rng.choice(np.array(field, object), lines) for field in fields]
    with open(path, "wb") as file:
        file.writelines(map(b"".join, zip(*columns, strict=True)))


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "service.log")
        write_log(path, lines=50_000)
        found = slow_failures(ff.lines(path), params=WANTED)
        lines = path.read_bytes().splitlines()
    print(f"{len(found):,} of {len(lines):,} requests were slow failures. The first: {found[0].decode()}")
    assert list(found) == [line for line in lines if slow_failure(line, **WANTED)]


if __name__ == "__main__":
    main()
