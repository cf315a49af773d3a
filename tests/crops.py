"""Recipes and scenes for the tests of training crops."""

from dataclasses import replace

import numpy as np
import shapely

from kcfs.detectors.orcnn.detector import OrientedRCNNDetector
from kcfs.detectors.yolo.detector import YoloDetector
from kcfs.io.preprocessing import Scaling
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import load_recipe
from tests.helpers import make_sample
from tests.scenery import write_plain_tiff

RECIPES = {name: load_recipe(TrainOptions(hyp=name), YoloDetector) for name in ("default", "paper")}
RED, BLUE = 0, 2
AS_IT_IS = Scaling(imgsz=128, scene_below=9)


def plain_recipe(hyp="default", oriented=False, **changes):
    loaded = load_recipe(TrainOptions(hyp=hyp), OrientedRCNNDetector if oriented else YoloDetector)
    return replace(loaded, hsv_h=0, hsv_s=0, hsv_v=0, **changes)


def ignored_scene(folder, size, boxes, crowds=(), labelled=None, oriented=False):
    """A black raster with red objects, which is blue in crowds and where it is not labelled."""
    pixels = np.zeros((size[1], size[0], 3), np.uint8)
    if labelled is not None:
        ys, xs = np.indices(size[::-1]) + 0.5
        pixels[~shapely.contains_xy(labelled, xs, ys), BLUE] = 255
    for band, rows in ((RED, boxes), (BLUE, crowds)):
        for left, top, right, bottom in rows:
            pixels[top:bottom, left:right, band] = 255
    rows = [*boxes, *crowds]
    sample = make_sample(rows, [0] * len(rows))
    return replace(
        sample,
        path=write_plain_tiff(folder / "a.tif", pixels),
        width=size[0],
        height=size[1],
        instances=replace(sample.instances, crowd=np.arange(len(rows)) >= len(boxes)).as_kind(
            oriented
        ),
        labelled_area=labelled,
    )
