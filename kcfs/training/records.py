"""The settings, plots and `results.csv` that training writes into its run folder."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

from matplotlib.ticker import MaxNLocator

from kcfs.evaluation.scores import Scores
from kcfs.io.images import write_image
from kcfs.io.scenes import Scene
from kcfs.structures.instances import Batch
from kcfs.support.errors import UsageError
from kcfs.support.files import write_text
from kcfs.support.progress import log
from kcfs.support.yamls import write_yaml
from kcfs.training.schedule import Rates
from kcfs.training.setup import TrainSetup
from kcfs.visuals.areas import save_labelled_areas
from kcfs.visuals.drawing import contact_sheet, hatch, thumbnail
from kcfs.visuals.figures import figure
from kcfs.visuals.labels import plot_labels

Row = dict[str, float]
METRICS = {
    "metrics/precision": "precision",
    "metrics/recall": "recall",
    "metrics/mAP_0.5": "map50",
    "metrics/mAP_0.5:0.95": "map50_95",
}


def write_settings(setup: TrainSetup) -> None:
    """Writes `opt.yaml`, `hyp.yaml`, and the ids of each split's images."""
    write_yaml(setup.folder / "opt.yaml", asdict(setup.options))
    write_yaml(setup.folder / "hyp.yaml", setup.recipe.content())
    for split, samples in setup.dataset.splits.items():
        ids = "".join(f"{sample.id}\n" for sample in samples)
        write_text(setup.folder / "splits" / f"{split}.txt", ids)


def plot_inputs(setup: TrainSetup, batches: Sequence[Batch]) -> None:
    """Plots the training labels, the labelled areas, and up to 16 crops of each batch."""
    names = setup.dataset.names
    scaling = setup.checkpoint.preprocessing.scaling
    plot_labels(setup.folder / "labels.jpg", setup.dataset.splits["train"], names, scaling)
    save_labelled_areas(setup.folder, setup.dataset)
    for number, batch in enumerate(batches):
        pictures = []
        for position, pixels in enumerate(batch.images[:16]):
            labels = batch.instances[batch.instances.images == position]
            if batch.ignored is not None:
                pixels = hatch(pixels, batch.ignored[position])
            captions = [names[index] for index in labels.classes]
            pictures.append(thumbnail(Scene(pixels), labels, captions, 384))
        write_image(setup.folder / f"train_batch{number}.jpg", contact_sheet(pictures))


def epoch_row(epoch: int, losses: Sequence[Row], rates: Rates) -> Row:
    """A row of `results.csv` from the epoch's batches, with nan where validation's figures go."""
    usable = [terms for terms in losses if math.isfinite(sum(terms.values()))] or losses
    return {
        "epoch": epoch,
        **{f"train/{name}_loss": fmean(terms[name] for terms in usable) for name in losses[0]},
        **dict.fromkeys([*METRICS, *(f"val/{name}_loss" for name in losses[0])], math.nan),
        "x/lr0": rates.biases,
        "x/lr1": rates.weights,
        "x/lr2": rates.weights,
    }


def validation_cells(scores: Scores, losses: Row) -> Row:
    """The cells of a `results.csv` row that a validation fills."""
    cells = {column: getattr(scores, name) for column, name in METRICS.items()}
    return cells | {f"val/{name}_loss": value for name, value in losses.items()}


def describe_row(row: Row, protocol: str) -> str:
    """The line that is logged after an epoch: its losses, and its mAP if it was validated."""
    parts = [f"Epoch {row['epoch']:>3}"]
    for column, value in row.items():
        if column.startswith("train/"):
            parts.append(f"{column.removeprefix('train/').removesuffix('_loss')} {value:.4f}")
    if not math.isnan(map50 := row["metrics/mAP_0.5"]):
        map50_95 = row["metrics/mAP_0.5:0.95"]
        parts.append(f"val mAP50 {map50:.3f}  mAP50-95 {map50_95:.3f} ({protocol})")
    return "  ".join(parts)


def write_results(folder: Path, history: Sequence[Row]) -> None:
    """Writes `results.csv` in YOLOv5's layout. A failure only warns: checkpoints hold the rows."""
    lines = [",".join(f"{name:>20}" for name in history[0])]
    lines += [",".join(f"{value:>20.5g}" for value in row.values()) for row in history]
    try:
        write_text(folder / "results.csv", "\n".join(lines) + "\n")
    except UsageError as error:
        log.warning("%s", error)


def plot_results(folder: Path, history: Sequence[Row]) -> None:
    """Plots the losses and scores of each epoch as `results.png`."""
    trained = [name for name in history[0] if name.startswith("train/")]
    metrics = list(METRICS)
    validated = [name.replace("train/", "val/") for name in trained]
    names = [*trained, *metrics[:2], *validated, *metrics[2:]]
    with figure(folder / "results.png", 14, 5.5) as fig:
        grid = fig.subplots(2, len(names) // 2, sharex=True)
        for axes, name in zip(grid.flat, names, strict=True):
            rows = [row for row in history if not math.isnan(row[name])]
            axes.plot([row["epoch"] for row in rows], [row[name] for row in rows], marker=".")
            axes.set_title(name, size=11)
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        fig.supxlabel("epoch")
