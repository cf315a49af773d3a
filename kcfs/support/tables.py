"""Tables for the terminal and for spreadsheets."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from kcfs.support.files import write_text

_FORMULA_STARTS = ("=", "+", "-", "@")


def format_table(rows: Sequence[Sequence[object]], left: int = 1) -> str:
    """Formats rows as aligned text: the first `left` columns to the left, the rest to the right."""
    columns = []
    for index, values in enumerate(zip(*rows, strict=True)):
        cells = [format_cell(value) for value in values]
        width = max(map(len, cells))
        columns.append([cell.ljust(width) if index < left else cell.rjust(width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def format_cell(value: object) -> str:
    """Formats a value for a table: a float with three decimals, and None as a dash."""
    if isinstance(value, float):
        return f"{value:.3f}"
    return "-" if value is None else str(value)


def as_text_cell(text: str) -> str:
    """Keeps a spreadsheet from reading a name as a formula."""
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    """Writes a CSV file that Excel reads as UTF-8. Pass users' text through `as_text_cell`."""
    text = io.StringIO()
    text.write("\ufeff")  # the mark by which Excel knows UTF-8
    csv.writer(text).writerows(rows)
    write_text(path, text.getvalue())
