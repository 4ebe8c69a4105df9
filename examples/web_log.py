"""Visits by section of a site: a web server's log joined to a table of pages, with bad lines skipped."""

import random
import tempfile
from pathlib import Path

import fanfold as ff


def visit(line, *, sections):
    try:
        _, request, outcome = line.split('"', 2)
        method, url, _ = request.split()
        status, size = outcome.split()
        if method == "GET" and int(status) == 200:
            return sections.get(url.partition("?")[0], "other"), int(size)
    except ValueError:
        return None


traffic = ff.Job(visit, ff.by_key((ff.count, ff.sum)))


def main():
    rng = random.Random(1)
    sections = {f"/{name}/{page}.html": name for name in ("news", "shop", "help") for page in range(400)}
    urls, lines, known = [*sections, "/robots.txt"], [], {}
    for _ in range(50_000):
        url, status, size = rng.choice(urls), rng.choice([200, 200, 200, 404]), rng.randrange(10_000)
        line = f'192.0.2.7 - - [25/Dec/2026:06:00:00 +0000] "GET {url}?from=feed HTTP/1.1" {status} {size}'
        if rng.random() < 0.01:
            line = line[: rng.randrange(70)]  # cut short by a crash
        elif status == 200:
            visits, total = known.get(section := sections.get(url, "other"), (0, 0))
            known[section] = visits + 1, total + size
        lines.append(line)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "access.log")
        path.write_text("\n".join(lines))
        totals = traffic(ff.lines(path, encoding="utf-8"), params={"sections": sections})
    for section, (visits, total) in totals.items():
        print(f"{section:6} {visits:7,} visits {total:12,} bytes")
    assert totals == known


if __name__ == "__main__":
    main()
