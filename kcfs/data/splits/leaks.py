"""Finding what splits share, and the images that one split holds twice."""

import filecmp
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations

from kcfs.data.dataset import Dataset
from kcfs.data.problems import Problems
from kcfs.data.sample import Sample
from kcfs.data.splits.history import SplitHistory
from kcfs.data.splits.links import NO_LINK, ImageTraces, find_links
from kcfs.support.files import fold_name


def leaked(samples: Sequence[Sample], dataset: Dataset, history: SplitHistory) -> list[int]:
    """The rows of the images that repeat a training image, or show its ground.

    Training images are those of the `history`, and of a train split that the dataset came with.
    """
    trained = history.recognising(dataset.files).traces
    if not dataset.made_splits:
        trained |= ImageTraces.of(dataset.splits.get("train", []))
    links = find_links(ImageTraces.of(samples), trained)
    return [row for row, link in enumerate(links) if link != NO_LINK]


def report_leaks(splits: Mapping[str, Sequence[Sample]], problems: Problems) -> None:
    """Warns of each image that is a copy of one in an earlier split, or shows its ground."""
    traces = {name: ImageTraces.of(samples) for name, samples in splits.items()}
    for first, second in combinations(splits, 2):
        links = find_links(traces[second], traces[first]).tolist()
        for sample, link in zip(splits[second], links, strict=True):
            if link != NO_LINK:
                problems.warn(
                    sample.path,
                    f"this {second} image is a copy of {splits[first][link].id} in {first}, or "
                    f"shows its ground, so {second} scores read too high.",
                )


def without_repeats(samples: Sequence[Sample], split: str, problems: Problems) -> list[Sample]:
    """A split's samples without those that repeat another's bytes and labels.

    A repeat under another name counts in training, where it may be meant to weigh more.
    """
    scored = split in ("val", "test")
    kept: dict[tuple[int, str], list[Sample]] = defaultdict(list)
    repeats = set()
    for sample in samples:
        twins = kept[sample.signature, "" if scored else fold_name(sample.path.name)]
        if any(_is_repeat(sample, twin) for twin in twins):
            repeats.add(sample)
        else:
            twins.append(sample)
    if repeats:
        cause = "it repeats another image with its labels, so it counts once"
        problems.warn(min(sample.path for sample in repeats), f"{cause} ({len(repeats):,} such).")
    return [sample for sample in samples if sample not in repeats]


def _is_repeat(sample: Sample, other: Sample) -> bool:
    def labels(one: Sample) -> list[tuple[int, list[float]]]:
        boxes = one.instances.xyxy.round(1).tolist()
        return sorted(zip(one.instances.classes.tolist(), boxes, strict=True))

    return labels(sample) == labels(other) and filecmp.cmp(sample.path, other.path, shallow=False)
