"""A study's runs, and its differences with their intervals, as a plot."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes

from kcfs.studies.findings import TableSummary
from kcfs.visuals.figures import figure, shorten

_OURS = "tab:blue"
_PAPER = "tab:orange"


def plot_study(path: Path, title: str, tables: Sequence[TableSummary]) -> None:
    height = 1.1 + 0.4 * len(tables[0].rows)
    with figure(path, 10, min(0.8 + height * len(tables), 100)) as drawn:
        grid = drawn.subplots(len(tables), 2, sharey="row", squeeze=False)
        for (left, right), findings in zip(grid, tables, strict=True):
            _plot_runs(left, findings)
            _plot_differences(right, findings)
        drawn.suptitle(title)
        marks = {
            label: handle
            for axes in drawn.axes
            for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        drawn.legend(marks.values(), marks, loc="outside lower center", ncols=4, frameon=False)


def _plot_runs(axes: Axes, findings: TableSummary) -> None:
    for place, row in enumerate(findings.rows):
        if scores := [100 * result["map50"] for result in row.results.values()]:
            axes.plot(
                scores, [place] * len(scores), "o", color=_OURS, alpha=0.4, mew=0, label="one seed"
            )
            axes.plot(
                100 * row.figures["map50"].mean, place, "|", color=_OURS, ms=14, mew=2, label="mean"
            )
    axes.set_yticks(range(len(findings.rows)), [shorten(row.name) for row in findings.rows])
    axes.set(
        xlabel=f"mAP50 (%) on {findings.table.name[-40:]}", ylim=(len(findings.rows) - 0.5, -0.5)
    )


def _plot_differences(axes: Axes, findings: TableSummary) -> None:
    published = [findings.table.paper.get(row.name, {}).get("map50") for row in findings.rows]
    axes.axvline(0, color="grey", lw=1)
    for place, (row, theirs) in enumerate(zip(findings.rows, published, strict=True)):
        if ours := row.over_baseline:
            axes.plot(100 * ours.mean, place, "|", color=_OURS, ms=14, mew=2)
            if ends := [100 * end for end in ours.interval or ()]:
                axes.plot(ends, [place] * 2, color=_OURS, label="95% interval")
        if place and theirs and published[0]:
            label = (
                f"the paper's, on {findings.table.paper_data}"
                if findings.table.paper_data != findings.table.name
                else "the paper's"
            )
            axes.plot(theirs - published[0], place, "D", color=_PAPER, ms=5, label=label)
    axes.set_xlabel("Difference from the baseline (points)")
