"""A picture of the ground that counts as labelled."""

from pathlib import Path

import cv2
import numpy as np
import shapely

from kcfs.data.dataset import Dataset
from kcfs.data.sample import Sample
from kcfs.io.images import write_image
from kcfs.io.pixels import Pixels
from kcfs.io.scenes import Scene
from kcfs.visuals.drawing import contact_sheet, draw_boxes
from kcfs.visuals.labels import evenly_spaced

_SHOWN = 16
_SIDE = 480
_LONE_SIDE = 1280
_DIMMING = 0.45


def save_labelled_areas(folder: Path, dataset: Dataset) -> None:
    """Writes `aoi.jpg`, if only part of some raster is labelled."""
    if rasters := dataset.partly_labelled:
        shown = [rasters[row] for row in evenly_spaced(len(rasters), _SHOWN)]
        pictures = [_picture(one, _SIDE if shown[1:] else _LONE_SIDE) for one in shown]
        titles = [f"{one.id}: {one.labelled_share:.1%} is labelled" for one in shown]
        write_image(folder / "aoi.jpg", contact_sheet(pictures, titles))


def _picture(raster: Sample, side: int) -> Pixels:
    """The raster with its labels, dimmed outside the labelled ground, which is outlined."""
    pixels = Scene(raster.file).overview(side)
    scale = side / max(raster.size)
    rings = [
        (shapely.get_coordinates(ring) * scale).round().astype(np.int32)
        for ring in shapely.get_rings(shapely.get_parts(raster.labelled_area))
    ]
    inside = cv2.fillPoly(np.zeros(pixels.shape[:2], np.uint8), rings, (1,))
    pixels = np.where(inside[..., None], pixels, _DIMMING * pixels).astype(np.uint8)
    cv2.polylines(pixels, rings, True, (255, 255, 255), 2)
    return draw_boxes(pixels, raster.instances.as_kind(oriented=False).moved(scale), thickness=1)
