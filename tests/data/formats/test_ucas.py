import numpy as np

from kcfs.data.load import open_dataset
from kcfs.data.sampler import CropSampler
from kcfs.detectors.orcnn.detector import OrientedRCNNDetector
from kcfs.io.preprocessing import Scaling
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import load_recipe
from tests.helpers import shared
from tests.polygons import best_ious


def test_ucas_corners_reach_the_crops():
    samples = open_dataset(shared("data/ucas-aod-sample")).with_boxes(True).samples
    written = np.loadtxt(shared("data/ucas-aod-sample/CAR/P0001.txt"))[:, :8].reshape(-1, 4, 2)
    assert min(best_ious(written, samples[0].instances.boxes)) > 0.999
    batch = CropSampler(
        samples, load_recipe(TrainOptions(), OrientedRCNNDetector), Scaling(), 0
    ).batch(0, 2)
    assert batch.instances.boxes.shape[1:] == (4, 2)
