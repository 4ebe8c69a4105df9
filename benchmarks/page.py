"""Writes the tables and charts of the performance page. The prose around its markers is left as it is."""

import re
from pathlib import Path

from benchmarks import charts, sections

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
_SECTION = re.compile(r"(<!-- generated: (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)


def write(results, page=PAGE):
    page.write_text(filled(page.read_text(encoding="utf-8"), results), encoding="utf-8")
    charts.draw_all(results, page.with_name("images"))


def filled(text, results):
    generated = sections.all_of(results)
    if missing := generated.keys() - {marker[2] for marker in _SECTION.finditer(text)}:
        raise SystemExit(f"The page has lost its markers for: {', '.join(sorted(missing))}")
    return _SECTION.sub(lambda marker: f"{marker[1]}\n{generated[marker[2]]}\n\n{marker[3]}", text)
