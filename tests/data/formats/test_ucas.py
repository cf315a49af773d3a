import cv2
import numpy as np
import shapely

from kcfs.data.load import open_dataset
from kcfs.data.sampler import CropSampler
from kcfs.io.preprocessing import Scaling
from tests.crops import plain_recipe
from tests.helpers import shared
from tests.polygons import best_ious


def test_ucas_corners_reach_the_crops():
    folder = shared("data/ucas-aod-sample")
    cars = open_dataset(folder).with_boxes(True).samples[0]
    written = np.loadtxt(folder / "CAR/P0001.txt")[:, :8].reshape(-1, 4, 2)
    assert min(best_ious(written, cars.instances.boxes)) > 0.999
    still = dict.fromkeys(("degrees", "scale", "fliplr", "flipud", "transpose", "mosaic"), 0)
    recipe = plain_recipe(oriented=True, on_object=1, **still)
    batch = CropSampler([cars], recipe, Scaling(imgsz=cars.width), 0).batch(0, 4)
    photo = cv2.imread(folder / "CAR/P0001.png", cv2.IMREAD_GRAYSCALE)
    for image, pixels in enumerate(batch.images):
        # The pixels alone say where the crop was taken, to the nearest one.
        errors = cv2.matchTemplate(photo, cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.TM_SQDIFF)
        moved = written - cv2.minMaxLoc(errors)[2]
        wanted = moved[((moved > 1) & (moved < len(pixels) - 1)).all(axis=(1, 2))]
        found = batch.instances.boxes[batch.instances.images == image]
        assert len(wanted) > 0
        gaps = shapely.hausdorff_distance(
            shapely.polygons(wanted)[:, None], shapely.polygons(found)
        )
        assert gaps.min(axis=1).max() < 0.8
