"""What the finished runs of a table come to."""

from dataclasses import dataclass

from kcfs.studies.plan import Plan, Row
from kcfs.studies.runs import Result
from kcfs.studies.statistics import Difference, Spread, difference
from kcfs.studies.study import Table

SCORES = ("map50", "map75", "map50_95", "precision", "recall")


@dataclass(frozen=True)
class Finding:
    """One variant's."""

    name: str
    results: dict[int, Result]  # by seed
    figures: dict[str, Spread]  # its costs, and its scores once a run has finished
    per_class: dict[str, Spread]  # AP50
    over_baseline: Difference | None
    over_previous: Difference | None  # in a cumulative study


@dataclass(frozen=True)
class Findings:
    table: Table
    rows: list[Finding]
    method: str


def summarise(plan: Plan, cumulative: bool) -> Findings:
    findings: list[Finding] = []
    for row in plan.rows:
        results = {seed: result for seed, run in enumerate(row.runs) if (result := run.result())}
        runs = list(results.values())
        figures = {key: Spread.of([run[key] for run in runs]) for key in SCORES if runs}
        per_class = {
            name: Spread.of([run["per_class"][name]["ap50"] for run in runs])
            for name, scores in (runs[0]["per_class"] if runs else {}).items()
            if scores["instances"]
        }
        findings.append(
            Finding(
                row.name,
                results,
                figures | {key: Spread(value) for key, value in row.costs.items()},
                per_class,
                _compared(runs, findings[:1]),
                _compared(runs, findings[-1:] if cumulative else []),
            )
        )
    return Findings(plan.table, findings, _method(plan.rows, findings))


def _compared(runs: list[Result], other: list[Finding]) -> Difference | None:
    return (
        difference(runs, list(other[0].results.values()))
        if runs and other and other[0].results
        else None
    )


def _method(rows: list[Row], findings: list[Finding]) -> str:
    results = [result for finding in findings for result in finding.results.values()]
    if not results:
        return "No run has finished."
    run, first, wanted = rows[0].runs[0], results[0], sum(len(row.runs) for row in rows)
    steps = sorted({result["steps"] for result in results})
    budget = f"{steps[0]:,}" + f" to {steps[-1]:,}" * (len(steps) > 1)
    widths = sorted({row.runs[0].graph.get("width_multiple", 1) for row in rows})
    small = f" up to {first['max_size']:g} px" if first["max_size"] else ""
    return (
        f"Only {len(results)} of {wanted} runs have finished. "
        * (len(results) < wanted)
        + f"Per cent under the {first['protocol']} protocol, on {first['instances']:,} objects"
        f"{small} in {first['images']:,} {first['split']} images"
        + ", with --augment"
        * first["augment"]
        + f": the mean and standard deviation over seeds ({len(rows[0].runs)}), each trained for "
        f"{budget} steps of {run.train.batch_size} views with the recipe {run.train.hyp}, at width "
        f"{' or '.join(f'{width:g}' for width in widths)}"
        + ", without pretraining"
        * run.train.no_pretrained
        + f". Costs are for one image of {rows[0].side} px, without suppression. An interval is at "
        "95%, over seeds and images, and * marks one that leaves out zero."
    )
