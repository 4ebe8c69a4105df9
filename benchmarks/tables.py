"""Markdown tables, printed as they are measured."""


def print_heading(*titles):
    print_row(*titles)
    print("|---" * len(titles) + "|")


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def verdict(met):
    return "met" if met else "**missed**"
