"""Making a model's results and a dataset comparable: which images, classes and kind of box."""

from dataclasses import replace

from kcfs.datasets.classes import name_key, numbered_names
from kcfs.datasets.sample import Dataset, Sample
from kcfs.datasets.splitting.regions import CUT, identity
from kcfs.evaluation.options import ValOptions
from kcfs.inference.detections import Detections
from kcfs.support.errors import UsageError
from kcfs.support.progress import log


def of_one_kind(
    samples: list[Sample], found: list[Detections]
) -> tuple[list[Sample], list[Detections]]:
    """Boxes are matched as polygons only where both sides have corners."""
    if found[0].oriented and samples[0].quads is not None:
        return samples, found
    if found[0].oriented:
        log.info("The labels are upright, so each detection counts as the upright box around it.")
    return (
        [replace(sample, quads=None) for sample in samples],
        [replace(one, shapes=one.boxes) for one in found],
    )


def choose_samples(dataset: Dataset, task: str, known: dict[int, str]) -> tuple[str, list[Sample]]:
    split = task
    if task in dataset.made_splits:
        pool = [sample for name in dataset.made_splits for sample in dataset.splits[name]]
        if not any(known.get(sample.signature) == "train" for sample in pool):
            split, chosen = "all", dataset.samples
        elif not (chosen := [sample for sample in pool if known.get(sample.signature) == task]):
            split, chosen = "unseen", [sample for sample in pool if sample.signature not in known]
        if chosen:
            dataset = replace(dataset, splits={split: sorted(chosen, key=lambda sample: sample.id)})
        else:
            raise UsageError(
                f"{dataset.origin}: training kept no image for {task}. Choose another --task."
            )
    samples = dataset.labelled(split)
    if split != "train" and (
        seen := [
            one.id
            for one in samples
            if known.get(one.signature) == "train" or known.get(identity(one)) == CUT
        ]
    ):
        log.warning(
            "The model was trained on %d of these images, such as %s, so the score reads too high.",
            len(seen),
            seen[0],
        )
    return split, samples


def align_classes(
    model_names: list[str], dataset: Dataset, options: ValOptions
) -> tuple[list[str], list[int]]:
    """The dataset's classes followed by the model's others, and each model class's place there."""
    if options.single_cls:
        return dataset.names, [0] * len(model_names)
    names = list(dataset.names)
    if names == numbered_names(len(names)):  # the labels have only numbers
        return model_names + names[len(model_names) :], list(range(len(model_names)))
    if model_names == numbered_names(len(model_names)) and len(model_names) <= len(names):
        return names, list(range(len(model_names)))
    places = {name_key(name): index for index, name in enumerate(names)} | {
        name: index for index, name in enumerate(names)
    }
    others = [name for name in model_names if name_key(name) not in places]
    if len(others) == len(model_names):
        raise UsageError(
            f"The model's classes ({', '.join(model_names[:10])}) share no name with the dataset's "
            f"({', '.join(names[:10])}). Name them alike in its YAML, or use --single-cls."
        )
    places |= {name: index for index, name in enumerate(others, start=len(names))}
    return names + others, [
        places[name if name in places else name_key(name)] for name in model_names
    ]
