"""Markdown tables, whole or printed as they are measured."""


def table(titles, rows):
    return "\n".join([_row(titles), "|---" * len(titles) + "|", *map(_row, rows)])


def print_heading(*titles):
    print(table(titles, []))


def print_row(*cells):
    print(_row(cells), flush=True)


def verdict(met):
    return "met" if met else "**missed**"


def _row(cells):
    return "| " + " | ".join(map(str, cells)) + " |"
