"""Making a model's results and a dataset comparable: which images, classes and kind of box."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kcfs.data.classes import map_classes, name_key, numbered_names
from kcfs.data.dataset import Dataset
from kcfs.data.sample import Sample, count_objects, has_objects
from kcfs.data.splits.history import SplitHistory
from kcfs.data.splits.leaks import leaked
from kcfs.evaluation.synonyms import find_synonyms
from kcfs.inference.detections import Detections
from kcfs.structures.instances import Instances
from kcfs.support.errors import UsageError
from kcfs.support.progress import log

_NAMES_SHOWN = 10


@dataclass(frozen=True)
class ClassAlignment:
    """One numbering for the classes of a dataset and of a model."""

    names: list[str]  # the dataset's, followed by the model's others
    numbers: list[int]  # each model class's index in `names`
    lacking: list[int] = field(default_factory=list)  # indices of classes that the model lacks
    synonyms: dict[str, str] = field(default_factory=dict)  # the dataset's name to the model's

    def renumbered(self, detections: Detections) -> Detections:
        """A model's detections in the shared numbering."""
        instances = replace(detections.instances, classes=np.take(self.numbers, detections.classes))
        return replace(detections, instances=instances, names=self.names)

    def scored(self, sample: Sample) -> Sample:
        """The sample without its objects of classes that the model lacks."""
        if not self.lacking:
            return sample
        return sample.select(~np.isin(sample.instances.classes, self.lacking))

    def unscored(self, samples: Sequence[Sample]) -> dict[str, int]:
        """The number of objects of each class that the model lacks, where there are any."""
        counts = count_objects(samples, self.names)
        return {name: counts[name] for index in self.lacking if counts[name := self.names[index]]}

    def require_known_objects(self, samples: Sequence[Sample]) -> None:
        """Raises if no labelled object is of a class that the model has."""
        if not has_objects(map(self.scored, samples)):
            known = [self.names[number] for number in self.numbers]
            labelled = list(self.unscored(samples))
            raise UsageError(
                f"The model's classes ({', '.join(known[:_NAMES_SHOWN])}) share no name with the "
                f"labels' ({', '.join(labelled[:_NAMES_SHOWN])}). Say which are the same, as in "
                f'--class-map "{labelled[0]}={known[0]}", or use --single-cls.'
            )


def comparable(
    samples: list[Sample], detections: list[Detections]
) -> list[tuple[Sample, Detections]]:
    """Pairs each image with its detections of the classes that it labels, in one kind of box.

    That is upright unless both are oriented. In a mixture, each set has its own kind.
    """
    oriented = detections[0].oriented and samples[0].instances.oriented
    pairs = []
    for sample, found in zip(samples, detections, strict=True):
        instances = found.instances
        if not oriented or (sample.subset and not sample.subset.oriented):
            instances = Instances(found.boxes, found.classes, found.scores).as_kind(oriented)
        if sample.labelled_classes is not None:
            instances = instances[~np.isin(found.classes, np.flatnonzero(~sample.labelled_classes))]
        labels = sample if oriented else sample.with_boxes(oriented=False)
        pairs.append((labels, replace(found, instances=instances)))
    return pairs


def choose_samples(dataset: Dataset, task: str, history: SplitHistory) -> tuple[str, list[Sample]]:
    """The name and the images of the split that `--task` means for a model with this history."""
    if not dataset.made_splits or (task in dataset.splits and task not in dataset.made_splits):
        return task, dataset.require_split(task)
    if not any(map(history.trained_on, dataset.files)):
        split = "all"
        chosen = dataset.samples
    else:
        split = task
        chosen = [one for one in dataset.splits.get(task, []) if history.holds(task, one)]
    if not chosen:
        pool = [one for name in dataset.made_splits for one in dataset.splits[name]]
        new = [one for one in (*pool, *dataset.left_out) if not history.split_of(one)]
        seen = set(leaked(new, dataset, history))
        split = "unseen"
        chosen = [one for row, one in enumerate(new) if row not in seen]
    if not chosen:
        raise UsageError(
            f"{dataset.origin}: training kept no image for {task}. Choose another --task."
        )
    chosen = sorted(chosen, key=lambda sample: sample.id)
    return split, replace(dataset, splits={split: chosen}).require_split(split)


def align_classes(
    model_names: list[str], dataset: Dataset, single_class: bool
) -> tuple[Dataset, ClassAlignment]:
    """Matches classes by name. The dataset's synonyms take the model's names."""
    if single_class:
        dataset = dataset.with_one_class()
        return dataset, ClassAlignment(dataset.names, [0] * len(model_names))
    names = list(dataset.names)
    synonyms = {}
    numbers = list(range(len(model_names)))
    if names == numbered_names(len(names)):  # the labels have only numbers
        names = model_names + names[len(model_names) :]
    elif model_names != numbered_names(len(model_names)) or len(model_names) > len(names):
        synonyms = find_synonyms(names, model_names)
        for name, synonym in synonyms.items():
            log.info("The dataset's '%s' counts as the model's '%s'.", name, synonym)
        dataset = map_classes(dataset, synonyms)
        names, numbers = _by_name(model_names, dataset.names)
    lacking = sorted(set(range(len(names))) - set(numbers))
    return dataset, ClassAlignment(names, numbers, lacking, synonyms)


def _by_name(model_names: list[str], names: list[str]) -> tuple[list[str], list[int]]:
    """The dataset's names followed by the model's others, and each model class's index."""
    indices = {name_key(name): index for index, name in enumerate(names)}
    indices |= {name: index for index, name in enumerate(names)}
    others = [name for name in model_names if name_key(name) not in indices]
    indices |= {name: index for index, name in enumerate(others, start=len(names))}
    numbers = [indices[name if name in indices else name_key(name)] for name in model_names]
    return names + others, numbers
