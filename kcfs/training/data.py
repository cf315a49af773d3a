"""A run's dataset, and what its checkpoints remember of it."""

from dataclasses import replace
from pathlib import Path

from kcfs.data.dataset import Dataset
from kcfs.data.load import absolute_aoi, load_checked_dataset
from kcfs.data.splits.history import SplitHistory
from kcfs.data.splits.leaks import leaked
from kcfs.detectors.base import Detector
from kcfs.detectors.dense.detector import DenseDetector
from kcfs.support.errors import UsageError
from kcfs.support.files import BUNDLED
from kcfs.support.progress import log
from kcfs.training.options import TrainOptions


def open_training_data(
    options: TrainOptions, history: SplitHistory, kind: type[Detector], resuming: bool
) -> Dataset:
    """Loads and checks the dataset for a run, and logs its size and any leak into val."""
    dataset = load_checked_dataset(options, history, kind.oriented, keep_splits=resuming)
    if not issubclass(kind, DenseDetector):
        _require_full_labels(dataset)
    oriented = kind.oriented and not kind.dual
    if oriented and not dataset.has_corners:
        raise UsageError(
            f"{dataset.origin}: its labels are upright boxes, from which this model cannot learn "
            "angles. Use --cfg kcfs2-n.yaml, or labels with corners."
        )
    if oriented and not dataset.has_angles:
        log.warning(
            "All labels lie along the images' edges. If the objects do not, use an upright --cfg."
        )
    counts = [f"{len(dataset.require_split(split)):,} {split}" for split in ("train", "val")]
    images = " and ".join(counts)
    made = ", split here as it has no val split" if dataset.made_splits else ""
    log.info("Dataset %s: %s images, %s labels%s", dataset.origin, images, dataset.format, made)
    if count := len(leaked(val := dataset.splits["val"], dataset, history.after(dataset))):
        log.warning(
            "%s: %d of the %d val images repeat what is or was trained on. Their score is marked "
            "as leaked.",
            "No clean val split can be made" if dataset.made_splits else "The split leaks",
            count,
            len(val),
        )
    return dataset.with_one_class() if options.single_cls else dataset


def _require_full_labels(dataset: Dataset) -> None:
    """Refuses a mixture with labels that only the dense head can learn without harm."""
    for sample in dataset.splits.get("train", []):
        no_angle = sample.instances.no_angle is not None and sample.instances.no_angle.any()
        if no_angle or sample.labelled_classes is not None:
            lack = "has labels without an angle" if no_angle else "does not label every class"
            raise UsageError(
                f"{dataset.origin}: {sample.id} {lack}, which only a KCFS2 model can allow for. "
                "Use --cfg kcfs2-aerial.yaml, or kcfs2-n.yaml."
            )


def with_absolute_data(options: TrainOptions, dataset: Dataset) -> TrainOptions:
    """The options with data paths that hold from any working folder, and in any installation."""
    if not options.data:
        return options
    bundled = dataset.origin.parent == BUNDLED / "data"
    layers = [str(Path(layer).expanduser().absolute()) for layer in options.labels or ()]
    return replace(
        options,
        data=f"data/{dataset.origin.name}" if bundled else str(dataset.origin),
        data_root=str(dataset.root) if options.data_root or bundled else None,
        labels=layers or None,
        aoi=absolute_aoi(options.aoi),
    )
