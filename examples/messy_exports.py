"""Revenue from a spreadsheet's export, and failures from gzipped logs, each read just as it was saved."""

import gzip
import math
import random
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import fanfold as ff


class Market(NamedTuple):
    region: str
    month: int


def sale(row):
    if row.net_amount is not None:
        return Market((row.region or "unknown").strip().lower(), row.date.month), row.net_amount


def failure(line):
    """Lines are as `2024-03-01T09:00:00 GET /orders?page=2 503`, or else the remains of a crash."""
    try:
        _, _, url, status = line.split()
        if int(status) >= 500:
            return url.partition("?")[0], 1
    except ValueError:
        return None


revenue = ff.Job(sale, ff.by_key(ff.sum))
failures = ff.Job(failure, ff.by_key(ff.count))


def write_sales(path, rng):
    """With a title, semicolons, decimal commas, gaps and Windows' encoding. Gives the right totals."""
    regions = {"North": "north", "north ": "north", "SÜD": "süd", "Süd": "süd", "": "unknown"}
    lines, amounts = ["Sales: first quarter;;", ";;", "Date;Region;Net amount"], defaultdict(list)
    for _ in range(5000):
        region, month, cents = rng.choice(list(regions)), rng.randint(1, 3), rng.randrange(500_000)
        amount = f"{cents // 100:,}".replace(",", ".") + f",{cents % 100:02} €"
        if rng.random() < 0.05:
            amount = "N/A"
        else:
            amounts[regions[region], month].append(cents / 100)
        lines.append(f"{rng.randint(1, 28):02}.{month:02}.2024;{region};{amount}")
    path.write_bytes("\r\n".join(lines).encode("cp1252"))
    return {market: math.fsum(each) for market, each in amounts.items()}


def write_logs(folder, rng):
    """Gives the right counts."""
    counts = Counter()
    for day in 1, 2, 3:
        with gzip.open(folder / f"access.{day}.log.gz", "wt") as log:
            for _ in range(5000):
                page, status = rng.choice(["/orders", "/search", "/"]), rng.choice([200] * 20 + [404, 503])
                line = f"2024-03-0{day}T09:00:00 GET {page}?page={rng.randrange(9)} {status}"
                is_cut = rng.random() < 0.01
                counts[page] += status == 503 and not is_cut
                print(line[: rng.randrange(25)] if is_cut else line, file=log)
    return counts


def main():
    rng = random.Random(1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        known = write_sales(folder / "sales.csv", rng), write_logs(folder, rng)
        found = revenue(ff.table(folder / "sales.csv")), failures(ff.lines(folder / "*.log.gz", "utf-8"))
    print(*found, sep="\n\n")
    assert found == known


if __name__ == "__main__":
    main()
