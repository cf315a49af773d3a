"""Different files that show the same ground, which must not lie in different splits."""

from collections.abc import Collection, Iterator

import shapely

from kcfs.datasets.problems import Problems
from kcfs.datasets.sample import Sample

_NEGLIGIBLE_SHARE = 0.02  # adjacent rasters often share a few pixels


def separate_ground(
    splits: dict[str, list[Sample]], made: Collection[str], problems: Problems
) -> None:
    """Takes what overlaps train out of the splits that were `made` here, and reports the rest."""
    for split in [name for name in splits if name != "train"]:
        shared = dict(_overlaps(splits[split], splits.get("train", [])))
        result = "it is left out" if split in made else f"{split} scores read too high"
        for sample, other in shared.items():
            problems.warn(
                sample.path, f"in {split} it shows ground of {other.id} in train, so {result}."
            )
        if split in made:
            splits[split] = [sample for sample in splits[split] if sample not in shared]


def _overlaps(samples: list[Sample], others: list[Sample]) -> Iterator[tuple[Sample, Sample]]:
    others = [other for other in others if other.footprint is not None]
    tree = shapely.STRtree([shapely.MultiPoint(other.footprint).convex_hull for other in others])
    for sample in samples:
        if sample.footprint is not None:
            ground = shapely.MultiPoint(sample.footprint).convex_hull
            for index in tree.query(ground):
                if (
                    ground.intersection(tree.geometries[index]).area
                    > _NEGLIGIBLE_SHARE * ground.area
                ):
                    yield sample, others[index]
                    break
