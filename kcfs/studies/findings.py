"""Summarising the finished runs of a table over their seeds."""

from dataclasses import dataclass

from kcfs.studies.plan import Plan, PlannedVariant
from kcfs.studies.runs import Result
from kcfs.studies.statistics import Difference, MeanStd, difference
from kcfs.studies.study import Table

SCORES = ("map50", "map75", "map50_95", "precision", "recall")


@dataclass(frozen=True)
class VariantSummary:
    """One variant's scores over all seeds, with its costs and its gains in mAP50."""

    name: str
    results: dict[int, Result]  # by seed
    figures: dict[str, MeanStd]  # its costs, and its scores once a run has finished
    per_class: dict[str, MeanStd]  # AP50
    over_baseline: Difference | None
    over_previous: Difference | None  # in a cumulative study


@dataclass(frozen=True)
class TableSummary:
    """The summaries of all variants in one table. The first row is the baseline."""

    table: Table
    rows: list[VariantSummary]
    method: str  # the caption, which says how the figures were measured


def summarise(plan: Plan, cumulative: bool) -> TableSummary:
    """Summarises the runs of a plan that have finished so far."""
    summaries: list[VariantSummary] = []
    for row in plan.rows:
        results = {seed: result for seed, run in enumerate(row.runs) if (result := run.result())}
        runs = list(results.values())
        figures = {key: MeanStd.of([run[key] for run in runs]) for key in SCORES if runs}
        per_class = {
            name: MeanStd.of([run["per_class"][name]["ap50"] for run in runs])
            for name, scores in (runs[0]["per_class"] if runs else {}).items()
            if scores["instances"]
        }
        figures |= {key: MeanStd(value) for key, value in row.costs.items()}
        over_baseline = _compared(runs, summaries[0]) if summaries else None
        over_previous = _compared(runs, summaries[-1]) if summaries and cumulative else None
        gains = over_baseline, over_previous
        summaries.append(VariantSummary(row.name, results, figures, per_class, *gains))
    return TableSummary(plan.table, summaries, _method(plan.rows, summaries))


def _compared(runs: list[Result], other: VariantSummary) -> Difference | None:
    return difference(runs, list(other.results.values())) if runs and other.results else None


def _method(rows: list[PlannedVariant], summaries: list[VariantSummary]) -> str:
    results = [result for summary in summaries for result in summary.results.values()]
    if not results:
        return "No run has finished."
    first = results[0]
    train = rows[0].runs[0].train
    steps = sorted({result["steps"] for result in results})
    widths = sorted({row.runs[0].graph.get("width_multiple", 1) for row in rows})
    objects = f"{first['instances']:,} objects"
    if first["max_size"]:
        objects += f" up to {first['max_size']:g} px"
    scoring = f"the {first['protocol']} protocol" + (" with --augment" if first["augment"] else "")
    budget = f"{steps[0]:,}" + (f" to {steps[-1]:,}" if len(steps) > 1 else "")
    recipe = f"the recipe {train.hyp}" + (" and no pretraining" if train.no_pretrained else "")
    sentences = [
        f"Per cent under {scoring}, on {objects} in {first['images']:,} {first['split']} images:",
        f"the mean and standard deviation over seeds ({len(rows[0].runs)}),",
        f"each trained for {budget} steps of {train.batch_size} crops with {recipe},",
        f"at width {' or '.join(f'{width:g}' for width in widths)}.",
        f"Costs are for one image of {rows[0].side} px, without suppression.",
        "An interval is at 95%, over seeds and images, and * marks one that leaves out zero.",
    ]
    if len(results) < (planned := sum(len(row.runs) for row in rows)):
        sentences.insert(0, f"Only {len(results)} of {planned} runs have finished.")
    return " ".join(sentences)
