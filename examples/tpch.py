"""TPC-H queries 1 and 6, on a Parquet file shaped like the benchmark's lineitem table. Needs pyarrow."""

import math
import tempfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import fanfold as ff

LAST_SHIPPED = date(1998, 12, 1) - timedelta(days=90)


def pricing(row):
    if row.l_shipdate <= LAST_SHIPPED:
        discounted = row.l_extendedprice * (1 - row.l_discount)
        figures = {
            "quantity": row.l_quantity,
            "price": row.l_extendedprice,
            "discounted": discounted,
            "charge": discounted * (1 + row.l_tax),
            "discount": row.l_discount,
            "orders": 1,
        }
        return (row.l_returnflag, row.l_linestatus), figures


def revenue(row):
    in_1994 = date(1994, 1, 1) <= row.l_shipdate < date(1995, 1, 1)
    if in_1994 and 0.05 <= row.l_discount <= 0.07 and row.l_quantity < 24:
        return row.l_extendedprice * row.l_discount


SUMMARY = {
    "quantity": (ff.sum, ff.mean),
    "price": (ff.sum, ff.mean),
    "discounted": ff.sum,
    "charge": ff.sum,
    "discount": ff.mean,
    "orders": ff.count,
}
query_1 = ff.Job(pricing, ff.by_key(SUMMARY))
query_6 = ff.Job(revenue, ff.sum)


def line_items(rows):
    rng = np.random.default_rng(1)
    shipped = np.datetime64("1992-01-02") + rng.integers(0, 2526, rows)
    is_open = shipped > np.datetime64("1995-06-17")
    quantity = rng.integers(1, 51, rows).astype(float)
    return {
        "l_quantity": quantity,
        "l_extendedprice": quantity * rng.integers(90_000, 210_000, rows) / 100,
        "l_discount": rng.integers(0, 11, rows) / 100,
        "l_tax": rng.integers(0, 9, rows) / 100,
        "l_returnflag": np.where(is_open, "N", rng.choice(["A", "R"], rows)),
        "l_linestatus": np.where(is_open, "O", "F"),
        "l_shipdate": shipped,
        "l_comment": np.char.add("never read ", np.arange(rows).astype(str)),
    }


def main(rows=300_000):
    columns = line_items(rows)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "lineitem.parquet")
        pq.write_table(pa.table(columns), path, row_group_size=100_000)
        summary, total = query_1(ff.table(path)), query_6(ff.table(path))

    quantity, price, discount, tax, flags, statuses, shipped, _ = columns.values()
    for (flag, status), figures in summary.items():
        print(f"Query 1, {flag} {status}: {figures['orders']:7,} orders, charged {figures['charge']:,.2f}")
        chosen = (flags == flag) & (statuses == status) & (shipped <= np.datetime64(LAST_SHIPPED))
        assert figures["orders"] == chosen.sum()
        assert figures["quantity"] == (quantity[chosen].sum(), quantity[chosen].mean())
        assert figures["charge"] == math.fsum((price * (1 - discount) * (1 + tax))[chosen])
    assert list(summary) == [("A", "F"), ("N", "O"), ("R", "F")]

    print(f"Query 6: revenue {total:,.2f}")
    chosen = (
        (shipped.astype("M8[Y]") == np.datetime64("1994")) & (abs(discount - 0.06) < 0.015) & (quantity < 24)
    )
    assert total == math.fsum((price * discount)[chosen])


if __name__ == "__main__":
    main()
