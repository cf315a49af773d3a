"""A study's runs, and its differences with their intervals, as a plot."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes

from kcfs.studies.findings import TableSummary
from kcfs.visuals.figures import figure, shorten

_OURS = "tab:blue"
_PAPER = "tab:orange"


def plot_study(path: Path, title: str, tables: Sequence[TableSummary]) -> None:
    """Plots each table's mAP50 by seed, beside the differences from its baseline."""
    height = 1.1 + 0.4 * len(tables[0].rows)
    with figure(path, 10, min(0.8 + height * len(tables), 100)) as fig:
        grid = fig.subplots(len(tables), 2, sharey="row", squeeze=False)
        for (left, right), summary in zip(grid, tables, strict=True):
            _plot_runs(left, summary)
            _plot_differences(right, summary)
        fig.suptitle(title)
        marks = {
            label: handle
            for axes in fig.axes
            for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        fig.legend(marks.values(), marks, loc="outside lower center", ncols=4, frameon=False)


def _plot_runs(axes: Axes, summary: TableSummary) -> None:
    for y, row in enumerate(summary.rows):
        if scores := [100 * result["map50"] for result in row.results.values()]:
            ys = [y] * len(scores)
            axes.plot(scores, ys, "o", color=_OURS, alpha=0.4, mew=0, label="one seed")
            mean = 100 * row.figures["map50"].mean
            axes.plot(mean, y, "|", color=_OURS, ms=14, mew=2, label="mean")
    axes.set_yticks(range(len(summary.rows)), [shorten(row.name) for row in summary.rows])
    axes.set_xlabel(f"mAP50 (%) on {summary.table.name[-40:]}")
    axes.set_ylim(len(summary.rows) - 0.5, -0.5)


def _plot_differences(axes: Axes, summary: TableSummary) -> None:
    published = [summary.table.paper.get(row.name, {}).get("map50") for row in summary.rows]
    axes.axvline(0, color="grey", lw=1)
    for y, (row, theirs) in enumerate(zip(summary.rows, published, strict=True)):
        if ours := row.over_baseline:
            axes.plot(100 * ours.mean, y, "|", color=_OURS, ms=14, mew=2)
            if ends := [100 * end for end in ours.interval or ()]:
                axes.plot(ends, [y] * 2, color=_OURS, label="95% interval")
        if y and theirs and published[0]:
            label = "the paper's"
            if summary.table.paper_data != summary.table.name:
                label += f", on {summary.table.paper_data}"
            axes.plot(theirs - published[0], y, "D", color=_PAPER, ms=5, label=label)
    axes.set_xlabel("Difference from the baseline (points)")
