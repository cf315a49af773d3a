"""Joining several datasets into one, in which each image remembers what its own set labels."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from kcfs.data.dataset import SPLITS, Dataset
from kcfs.data.discovery.mixture import MixtureConfig
from kcfs.data.problems import Problems
from kcfs.data.sample import Sample, Subset
from kcfs.data.splits.links import NO_LINK, ImageTraces, find_links


def mix(config: MixtureConfig, datasets: Mapping[str, Dataset]) -> Dataset:
    """One dataset of all the sets, without the train images that repeat any val or test image."""
    oriented = any(dataset.has_corners for dataset in datasets.values())
    parts = [_as_part(config, name, dataset, oriented) for name, dataset in datasets.items()]
    splits = {
        split: samples
        for split in SPLITS
        if (samples := [one for part in parts for one in part.splits.get(split, [])])
    }
    problems = Problems()
    if "train" in splits:
        splits["train"] = _without_held_out(splits, problems)
    found = [problem for part in parts for problem in part.problems] + problems.found
    return Dataset(
        config.origin,
        config.root,
        ", ".join(dict.fromkeys(part.format for part in parts)),
        config.names,
        splits,
        sorted(found, key=lambda problem: not problem.error),
        uncut=[sample for part in parts for sample in part.samples],
        partly_labelled=[sample for part in parts for sample in part.partly_labelled],
        metres={
            config.names[config.class_index(name, "in 'metres'")]: lengths
            for name, lengths in config.metres.items()
        },
    )


def _as_part(config: MixtureConfig, name: str, dataset: Dataset, oriented: bool) -> Dataset:
    """One set with the mixture's classes, and with its kind of box."""
    entry = config.sets[name]
    where = f"of set {name}, which its class_map can rename or drop,"
    numbers = np.array([config.class_index(own, where) for own in dataset.names], np.int64)
    listed = [config.class_index(own, f"in 'labelled' of {name}") for own in entry.labelled or ()]
    labelled = np.isin(range(len(config.names)), numbers if entry.labelled is None else listed)
    subset = Subset(name, entry.share, dataset.has_corners)

    def adopt(sample: Sample) -> Sample:
        instances = replace(sample.instances, classes=numbers[sample.instances.classes])
        if oriented:
            no_angle = instances.difficult & (not entry.difficult_have_angles)
            instances = replace(instances.as_kind(True), no_angle=no_angle | (not subset.oriented))
        own = replace(sample, id=f"{name}/{sample.id}", instances=instances, coco=None)
        return replace(own, subset=subset).labelling(labelled)

    if not entry.validate:
        dataset = replace(dataset, splits={"train": dataset.samples})
    return dataset.map_samples(adopt)


def _without_held_out(splits: Mapping[str, list[Sample]], problems: Problems) -> list[Sample]:
    train = splits["train"]
    held_out = [*splits.get("val", []), *splits.get("test", [])]
    links = find_links(ImageTraces.of(train), ImageTraces.of(held_out)).tolist()
    if repeats := [(one, link) for one, link in zip(train, links, strict=True) if link != NO_LINK]:
        problems.warn(
            repeats[0][0].path,
            f"it is a copy of {held_out[repeats[0][1]].id} or shows its ground, so it is not "
            f"trained on ({len(repeats):,} such images).",
        )
    return [one for one, link in zip(train, links, strict=True) if link == NO_LINK]
