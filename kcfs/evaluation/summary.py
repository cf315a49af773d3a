"""An evaluation in words and in a table."""

from dataclasses import astuple

from kcfs.evaluation.scores import Evaluation, Scores
from kcfs.support.tables import format_cell


def class_table(scores: Scores) -> list[tuple[object, ...]]:
    return [
        ("Class", "Images", "Instances", "P", "R", "mAP50", "mAP50-95"),
        (
            "all",
            scores.images,
            scores.instances,
            scores.precision,
            scores.recall,
            scores.map50,
            scores.map50_95,
        ),
        *((name, *astuple(row)) for name, row in scores.per_class.items()),
    ]


def notes(evaluation: Evaluation) -> list[str]:
    scores = evaluation.scores
    interval = evaluation.map50_interval
    within = f", 95% interval {interval[0]:.3f} to {interval[1]:.3f}" if interval else ""
    on_polygons = " on oriented boxes" * scores.oriented
    by_size = ", ".join(
        f"{size} {format_cell(row['map50_95'])}" for size, row in scores.per_size.items()
    )
    lines = [
        f"mAP50 {scores.map50:.3f} by the {scores.protocol} protocol{on_polygons}{within}.",
        f"mAP75 {scores.map75:.3f}. mAP50-95 by object size: {by_size}.",
        f"P and R are at IoU 0.5 and confidence {scores.confidence:.3f}.",
    ]
    if not all(row.instances for row in scores.per_class.values()):
        lines.append("A class without objects has no score (-), and is left out of the means.")
    return lines
