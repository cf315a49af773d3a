from dataclasses import replace

import pytest

from kcfs.detectors.orcnn.detector import OrientedRCNNDetector
from kcfs.detectors.yolo.detector import YoloDetector
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import load_recipe
from kcfs.training.schedule import Schedule


def test_the_paper_recipe_is_oriented_rcnns():
    recipe = load_recipe(TrainOptions(hyp="paper"), OrientedRCNNDetector)
    schedule = Schedule(recipe, 2, 1000, cosine=False)
    rates = [schedule.rates(n, n / 12_000).weights for n in (0, 500, 7999, 8001, 11_001)]
    assert rates == pytest.approx([0.005 / 3, 0.005, 0.005, 0.0005, 0.00005], rel=0.01)
    assert (recipe.optimizer, recipe.epochs, recipe.batch, recipe.crop) == ("SGD", 12, 2, 1024)


def test_the_papers_schedule_is_yolov5s():
    schedule = Schedule(load_recipe(TrainOptions(hyp="paper"), YoloDetector), 16, 100, cosine=False)
    half_warm, last = schedule.rates(149, 0), schedule.rates(9999, 1)
    assert (half_warm.weights, half_warm.biases, half_warm.momentum) == pytest.approx(
        (0.005, 0.055, 0.8685)
    )
    assert (last.weights, last.batches_per_update) == pytest.approx((0.0001, 4))
    assert replace(schedule, cosine=True).rates(2500, 0.25).weights == pytest.approx(
        0.00855, abs=1e-5
    )
