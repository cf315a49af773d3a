"""What the finished runs of a table come to."""

from dataclasses import dataclass

from kcfs.studies.plan import Plan, PlannedVariant
from kcfs.studies.runs import Result
from kcfs.studies.statistics import Difference, MeanStd, difference
from kcfs.studies.study import Table

SCORES = ("map50", "map75", "map50_95", "precision", "recall")


@dataclass(frozen=True)
class VariantSummary:
    """One variant's."""

    name: str
    results: dict[int, Result]  # by seed
    figures: dict[str, MeanStd]  # its costs, and its scores once a run has finished
    per_class: dict[str, MeanStd]  # AP50
    over_baseline: Difference | None
    over_previous: Difference | None  # in a cumulative study


@dataclass(frozen=True)
class TableSummary:
    table: Table
    rows: list[VariantSummary]
    method: str


def summarise(plan: Plan, cumulative: bool) -> TableSummary:
    findings: list[VariantSummary] = []
    for row in plan.rows:
        results = {seed: result for seed, run in enumerate(row.runs) if (result := run.result())}
        runs = list(results.values())
        figures = {key: MeanStd.of([run[key] for run in runs]) for key in SCORES if runs}
        per_class = {
            name: MeanStd.of([run["per_class"][name]["ap50"] for run in runs])
            for name, scores in (runs[0]["per_class"] if runs else {}).items()
            if scores["instances"]
        }
        findings.append(
            VariantSummary(
                row.name,
                results,
                figures | {key: MeanStd(value) for key, value in row.costs.items()},
                per_class,
                _compared(runs, findings[:1]),
                _compared(runs, findings[-1:] if cumulative else []),
            )
        )
    return TableSummary(plan.table, findings, _method(plan.rows, findings))


def _compared(runs: list[Result], other: list[VariantSummary]) -> Difference | None:
    return (
        difference(runs, list(other[0].results.values()))
        if runs and other and other[0].results
        else None
    )


def _method(rows: list[PlannedVariant], findings: list[VariantSummary]) -> str:
    results = [result for finding in findings for result in finding.results.values()]
    if not results:
        return "No run has finished."
    first = results[0]
    train = rows[0].runs[0].train
    steps = sorted({result["steps"] for result in results})
    widths = sorted({row.runs[0].graph.get("width_multiple", 1) for row in rows})
    objects = f"{first['instances']:,} objects"
    if first["max_size"]:
        objects += f" up to {first['max_size']:g} px"
    scoring = f"the {first['protocol']} protocol" + " with --augment" * first["augment"]
    budget = f"{steps[0]:,}" + f" to {steps[-1]:,}" * (len(steps) > 1)
    recipe = f"the recipe {train.hyp}" + " and no pretraining" * train.no_pretrained
    sentences = [
        f"Per cent under {scoring}, on {objects} in {first['images']:,} {first['split']} images:",
        f"the mean and standard deviation over seeds ({len(rows[0].runs)}),",
        f"each trained for {budget} steps of {train.batch_size} crops with {recipe},",
        f"at width {' or '.join(f'{width:g}' for width in widths)}.",
        f"Costs are for one image of {rows[0].side} px, without suppression.",
        "An interval is at 95%, over seeds and images, and * marks one that leaves out zero.",
    ]
    if len(results) < (wanted := sum(len(row.runs) for row in rows)):
        sentences.insert(0, f"Only {len(results)} of {wanted} runs have finished.")
    return " ".join(sentences)
