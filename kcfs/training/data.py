"""A run's dataset, and what its checkpoints remember of it."""

from dataclasses import replace
from pathlib import Path

import torch

from kcfs.datasets.opening import open_for_use
from kcfs.datasets.sample import Dataset
from kcfs.datasets.splitting.regions import CUT, identity
from kcfs.inference.networks.checkpoint import Checkpoint
from kcfs.support.errors import UsageError
from kcfs.support.files import BUNDLED
from kcfs.support.progress import log
from kcfs.training.options import TrainOptions


def open_training_data(
    options: TrainOptions, earlier: Checkpoint | None, oriented: bool
) -> Dataset:
    dataset = open_for_use(options, earlier.known_splits() if earlier else None, oriented)
    if oriented and not dataset.has_corners:
        raise UsageError(
            f"{dataset.origin}: its labels are upright boxes, from which this model cannot learn "
            "angles. Use --cfg kcfs.yaml, or labels with corners."
        )
    if oriented and not dataset.has_angles:
        log.warning(
            "All labels lie along the images' edges. If the objects do not, use --cfg kcfs.yaml."
        )
    counts = (f"{len(dataset.labelled(split)):,} {split}" for split in ("train", "val"))
    made = ", split here as it has no val split" * bool(dataset.made_splits)
    log.info(
        "Dataset %s: %s images, %s labels%s",
        dataset.origin,
        " and ".join(counts),
        dataset.format,
        made,
    )
    return dataset.with_one_class() if options.single_cls else dataset


def with_absolute_data(options: TrainOptions, dataset: Dataset) -> TrainOptions:
    """Says where the data is in a way that holds from any folder, and in any installation."""
    if not options.data:
        return options
    bundled = dataset.origin.parent == BUNDLED / "data"
    return replace(
        options,
        data=f"data/{dataset.origin.name}" if bundled else str(dataset.origin),
        data_root=str(dataset.root) if options.data_root or bundled else None,
        labels=[str(Path(layer).expanduser().absolute()) for layer in options.labels]
        if options.labels
        else None,
    )


def split_signatures(dataset: Dataset, earlier: Checkpoint | None) -> dict[str, torch.Tensor]:
    """Each split's images. What the starting weights were trained on stays known as seen."""
    splits = {
        split: {sample.signature for sample in samples} for split, samples in dataset.splits.items()
    }
    if any(sample.region for sample in dataset.splits["train"]):
        splits[CUT] = set(map(identity, dataset.samples))
    for split, seen in earlier.splits.items() if earlier else ():
        if split in ("train", CUT):
            splits.setdefault(split, set()).update(seen.tolist())
    return {
        split: torch.tensor(sorted(found), dtype=torch.int64) for split, found in splits.items()
    }
