from dataclasses import replace

from kcfs.detectors.orcnn.detector import OrientedRCNNDetector
from kcfs.detectors.yolo.detector import YoloDetector
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import load_recipe
from tests.crops import plain_recipe
from tests.helpers import ROOT, write


def test_only_the_default_recipes_ignore_cut_objects():
    flags = [
        plain_recipe(hyp, turned).ignore_cut for hyp in ("default", "paper") for turned in (0, 1)
    ]
    assert flags == [True, True, False, False]


def test_the_paper_recipe_is_the_same_by_its_files_name_or_as_a_copy(tmp_path):
    copy = write(tmp_path / "mine.yaml", (ROOT / "data/hyps/paper-oriented.yaml").read_text())
    wanted, named, copied = (
        load_recipe(TrainOptions(hyp=hyp), OrientedRCNNDetector)
        for hyp in ("paper", "paper-oriented.yaml", str(copy))
    )
    assert wanted == named == copied


def test_a_yolov5_hyp_file_builds_on_the_papers_recipe(tmp_path):
    recipe = load_recipe(
        TrainOptions(hyp=write(tmp_path / "a.yaml", "lr0: 2e-2\niou_t: 0.2\ncopy_paste: 0.0")),
        YoloDetector,
    )
    assert recipe == replace(load_recipe(TrainOptions(hyp="paper"), YoloDetector), lr0=0.02)
