"""Scoring only on labelled ground, and beside that on the whole rasters."""

from collections.abc import Sequence
from dataclasses import replace

import shapely

from kcfs.data.dataset import Dataset
from kcfs.data.sample import Sample
from kcfs.data.splits.areas import labelled_part
from kcfs.data.splits.history import SplitHistory
from kcfs.inference.detections import Detections
from kcfs.structures.boxes import centred_in


def on_labelled_ground(detections: Detections, sample: Sample) -> Detections:
    """Drops the detections whose centre lies outside the sample's labelled area."""
    if sample.labelled_area is None:
        return detections
    kept = centred_in(detections.instances.boxes, sample.labelled_area)
    return replace(detections, instances=detections.instances[kept])


def whole_rasters(
    samples: Sequence[Sample], dataset: Dataset, history: SplitHistory
) -> list[Sample]:
    """The samples with each inferred labelled area widened to all ground that was not trained on.

    The list is empty if no sample's labelled area was inferred.
    """
    rasters = {} if dataset.aoi else {one.path: one for one in dataset.partly_labelled}
    if not (scored := rasters.keys() & {sample.path for sample in samples}):
        return []
    widened = [_untrained(rasters[path], history) for path in sorted(scored)]
    return [one for one in samples if one.path not in scored] + list(filter(None, widened))


def _untrained(raster: Sample, history: SplitHistory) -> Sample | None:
    ground = shapely.box(0, 0, *raster.size).difference(history.traces.ground_on(raster))
    ground = shapely.buffer(ground, -2, join_style="mitre").buffer(2, join_style="mitre")
    return labelled_part(replace(raster, labelled_area=ground)) if ground.area else None
