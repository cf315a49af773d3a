from contextlib import closing
from itertools import islice

import numpy as np
import pytest
from kcfs.data.loader import load_batches

import kcfs
from kcfs.data.load import open_dataset
from kcfs.data.sampler import CropSampler
from kcfs.detectors.yolo.detector import YoloDetector
from kcfs.io.preprocessing import Scaling
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import load_recipe


@pytest.fixture
def sampler(quick):
    return CropSampler(
        open_dataset(quick["data"]).samples,
        load_recipe(TrainOptions(), YoloDetector),
        Scaling(imgsz=64),
        0,
    )


def test_the_loading_process_gives_the_same_batches(sampler):
    with closing(load_batches(sampler, 5, 4, 3, on_cpu=False)) as batches:
        for number, batch in enumerate(islice(batches, 6), start=5):
            assert np.array_equal(batch.images, sampler.batch(number, 4).images)
            assert np.array_equal(batch.instances.boxes, sampler.batch(number, 4).instances.boxes)
            assert np.array_equal(batch.ignored, sampler.batch(number, 4).ignored)


def test_the_loading_process_passes_on_a_bad_image(sampler):
    for sample in sampler.images.samples:
        sample.path.write_bytes(b"")
    with pytest.raises(kcfs.UsageError, match=r"scene\d.png: the file is empty"):
        next(load_batches(sampler, 0, 4, 1, on_cpu=False))
