"""Formatting of results as Markdown tables, for the terminal and the docs."""

import json
import re
from collections.abc import Iterable
from math import floor, isfinite, log10
from pathlib import Path
from typing import Any

Row = dict[str, float | str | None]
Table = list[Row]

CHECKOUT = Path(__file__).resolve().parents[1]
PAGES = CHECKOUT / "README.md", CHECKOUT / "docs/performance.md", CHECKOUT / "docs/check-map.md"
IMAGES = CHECKOUT / "docs/images"


def load_peer_results() -> dict[str, Any]:
    """Return the content of peers.json. Multiply the times of nav2_amcl and Beluga by its `time_scale`."""
    return json.loads(Path(__file__).with_name("peers.json").read_text())


def format_value(value: float | str | None) -> str:
    """Format a float to two significant digits or to an integer, None as "", and other values with str."""
    if not isinstance(value, float) or not isfinite(value):
        return "" if value is None else str(value)
    return f"{value:.{max(1 - floor(log10(abs(value))), 0) if value else 0}f}"


def check_at_least(value: float, goal: float) -> str:
    """Return a cell with the lower bound `goal` and whether `value` meets it."""
    return f"≥ {format_value(goal)}: {'met' if value >= goal else 'MISSED'}"


def check_at_most(value: float, goal: float) -> str:
    """Return a cell with the upper bound `goal` and whether `value` meets it."""
    return f"≤ {format_value(goal)}: {'met' if value <= goal else 'MISSED'}"


def format_markdown(table: Table) -> str:
    """Return `table` with aligned columns. A row may omit columns."""
    names = list(dict.fromkeys(name for row in table for name in row))
    cells = [names, *([format_value(row.get(name)) for name in names] for row in table)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, row, widths))} |\n" for row in cells)


def update_docs(name: str, tables: Iterable[Table]) -> None:
    """Write `tables`, without their Goal column, to each page that has a section for the benchmark `name`."""
    text = "\n".join(
        format_markdown([{key: row[key] for key in row if key != "Goal"} for row in table]) for table in tables
    )
    for page in PAGES:
        if f"<!-- measured: {name} -->" in page.read_text("utf-8"):
            replace_section(page, name, text)


def replace_section(page: Path, name: str, text: str) -> None:
    """Replace the lines between `<!-- measured: NAME -->` and `<!-- end -->` in `page` with `text`."""
    section = re.compile(f"(<!-- measured: {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    content, count = section.subn(lambda match: match[1] + text, page.read_text("utf-8"))
    if count != 1:
        raise ValueError(f"{page} needs one line <!-- measured: {name} -->, and has {count}.")
    page.write_text(content, "utf-8")
