"""A study's findings as tables: for readers in Markdown and LaTeX, and for programs in CSV."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from kcfs.data.classes import name_key
from kcfs.studies.findings import SCORES, TableSummary, VariantSummary
from kcfs.studies.markup import latex_table, markdown_table, markdown_text
from kcfs.studies.statistics import Difference, MeanStd
from kcfs.support.files import write_text
from kcfs.support.tables import as_text_cell, write_csv

Cells = list[list[str]]  # the first row is the header


class Column(NamedTuple):
    """How a table shows one figure."""

    heading: str
    factor: float = 100  # from a figure to the unit in which it is shown, and papers give it
    digits: int = 2


COLUMNS = {
    "map50": Column("mAP50"),
    "map50_95": Column("mAP50-95"),
    "map75": Column("mAP75"),
    "precision": Column("Precision"),
    "recall": Column("Recall"),
    "parameters": Column("Parameters (M)", 1e-6, 3),
    "gflops": Column("GFLOPs", 1, 1),
    "latency_ms": Column("Latency (ms)", 1, 1),
    "fps": Column("FPS", 1, 1),
}
_SHOWN_SCORES = ("map50", "map50_95", "precision", "recall")
_COSTS = ("parameters", "gflops", "latency_ms", "fps")


def write_tables(folder: Path, title: str, tables: Sequence[TableSummary]) -> None:
    """Writes `table.md`, `table.tex`, `table.csv` and `runs.csv`."""
    markdown = [f"# {markdown_text(title)}"]
    latex = ["% It needs \\usepackage{booktabs,graphicx}."]
    for summary in tables:
        name = summary.table.name
        markdown.append(f"## {markdown_text(name)}")
        for caption, cells in _parts(summary):
            markdown += [markdown_text(caption), markdown_table(cells)]
            latex.append(latex_table(cells, f"{title}; {name}. {caption}"))
    write_text(folder / "table.md", "\n\n".join(markdown) + "\n")
    write_text(folder / "table.tex", "\n\n".join(latex) + "\n")
    records = [_record(summary, row) for summary in tables for row in summary.rows]
    write_csv(folder / "table.csv", [list(records[0]), *(record.values() for record in records)])
    write_csv(folder / "runs.csv", [["table", "variant", "seed", "steps", *SCORES], *_runs(tables)])


def main_cells(summary: TableSummary, keys: Iterable[str] = (*_SHOWN_SCORES, *_COSTS)) -> Cells:
    """A table with a row for each variant, and the figures in `keys`. Empty columns are dropped."""
    paper = summary.table.paper_on_same_data
    rows = summary.rows
    columns = {"Variant": [row.name for row in rows]}
    for key in keys:
        column = COLUMNS[key]
        columns[column.heading] = [_spread(row.figures.get(key), column) for row in rows]
        if key == "map50":
            columns["Paper"] = [_quoted(paper.get(row.name, {}).get(key)) for row in rows]
            columns["Over baseline"] = [_difference(row.over_baseline) for row in rows]
            columns["Over row above"] = [_difference(row.over_previous) for row in rows]
    filled = [[heading, *cells] for heading, cells in columns.items() if any(cells)]
    return [list(row) for row in zip(*filled, strict=True)]


def _parts(summary: TableSummary) -> Iterator[tuple[str, Cells]]:
    """The captions and cells of a table's parts. One table of all would be too wide for a page."""
    yield summary.method, main_cells(summary, _SHOWN_SCORES)
    yield "Costs.", main_cells(summary, _COSTS)
    if summary.table.paper:
        caption = f"Beside the paper's figures, for {summary.table.paper_data}."
        yield caption, _beside_paper(summary)


def _beside_paper(summary: TableSummary) -> Cells:
    """Our figures beside the paper's, in its columns. A column outside `COLUMNS` is a class."""
    paper = summary.table.paper
    rows = {row.name: row for row in summary.rows}
    keys = list(dict.fromkeys(key for figures in paper.values() for key in figures))
    columns = {key: COLUMNS.get(key, Column(key, digits=1)) for key in keys}
    cells = [["Model", "Source", *(column.heading for column in columns.values())]]
    for name, figures in paper.items():
        cells.append([name, "paper", *(_quoted(figures.get(key)) for key in keys)])
        if row := rows.get(name):
            by_class = {name_key(key): spread for key, spread in row.per_class.items()}
            ours = (row.figures.get(key) or by_class.get(name_key(key)) for key in keys)
            cells.append([name, "ours", *map(_spread, ours, columns.values())])
    return cells


def _spread(spread: MeanStd | None, column: Column) -> str:
    values = [one for one in (spread.mean, spread.deviation) if one is not None] if spread else []
    return " ± ".join(f"{one * column.factor:.{column.digits}f}" for one in values)


def _difference(difference: Difference | None) -> str:
    if not difference:
        return ""
    ends = " to ".join(f"{100 * end:+.1f}" for end in difference.interval or ())
    interval = f" ({ends})" if ends else ""
    mark = " *" if difference.exceeds_noise else ""
    return f"{100 * difference.mean:+.2f}{interval}{mark}"


def _quoted(figure: float | None) -> str:
    return "" if figure is None else f"{figure:g}"


def _record(summary: TableSummary, row: VariantSummary) -> dict[str, object]:
    """A variant's row of `table.csv`. Scores are fractions of 1, as in `metrics.json`."""
    record: dict[str, object] = {
        "table": as_text_cell(summary.table.name),
        "variant": as_text_cell(row.name),
        "seeds": len(row.results),
    }
    for key in COLUMNS:
        spread = row.figures.get(key)
        record[key] = spread and spread.mean
        if key in SCORES:
            record[f"{key}_sd"] = spread and spread.deviation
    for key, difference in (("difference", row.over_baseline), ("step", row.over_previous)):
        low, high = (difference and difference.interval) or (None, None)
        record |= {key: difference and difference.mean, f"{key}_low": low, f"{key}_high": high}
    published = summary.table.paper_on_same_data.get(row.name, {}).get("map50")
    return record | {"paper_map50": published and round(published / 100, 6)}


def _runs(tables: Sequence[TableSummary]) -> Iterator[list[object]]:
    for summary in tables:
        for row in summary.rows:
            names = [as_text_cell(summary.table.name), as_text_cell(row.name)]
            for seed, result in row.results.items():
                yield [*names, seed, *(result[key] for key in ("steps", *SCORES))]
