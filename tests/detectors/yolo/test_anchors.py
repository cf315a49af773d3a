import numpy as np
import pytest

import kcfs
from kcfs.checkpoint.weights import load_checkpoint, load_detector
from kcfs.detectors.yolo.anchors import best_possible_recall, kmeans_plus_plus, mean_iou
from tests.helpers import TINY_GRAPH, write


def test_the_recipe_chooses_the_anchors(quick, tmp_path):
    def anchors(method, **changes):
        cfg = write(tmp_path / "three.yaml", TINY_GRAPH | {"anchors": 3} | changes)
        hyp = write(tmp_path / "hyp.yaml", {"anchor_method": method})
        weights = kcfs.train(**quick | {"cfg": cfg, "epochs": 1}, hyp=hyp).weights
        return (
            load_detector(load_checkpoint(weights), weights).head.anchor_sizes().flatten().numpy()
        )

    assert anchors("COCO").round().tolist() == [10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119]
    plain, spread = anchors("kmeans"), anchors("kmeans++")
    assert all(8 < side < 20 for side in (*plain, *spread))  # 28 to 55 px, at 64 / 200
    assert not np.allclose(plain, spread, rtol=0.01)
    with pytest.raises(kcfs.UsageError, match="does not fit this head"):
        anchors("coco", anchors=2)


def test_anchors_find_known_clusters_and_repeat_with_their_seed():
    truth = np.array([[8.0, 8], [10, 40], [90, 30], [200, 220]])
    sizes = truth.repeat([600, 300, 300, 200], axis=0)
    anchors = kmeans_plus_plus(sizes, 4, seed=1)
    assert anchors == pytest.approx(truth, rel=0.05)
    assert np.array_equal(anchors, kmeans_plus_plus(sizes, 4, seed=1))


@pytest.mark.parametrize(
    "sizes", [[[30, 30]] * 100, [[5, 9], [20, 20], [40, 10], [90, 90], [300, 100]]]
)
def test_few_or_equal_boxes_give_usable_anchors(sizes):
    sizes = np.array(sizes, float)
    anchors = kmeans_plus_plus(sizes, 12, seed=0)
    assert anchors.shape == (12, 2)
    assert best_possible_recall(sizes, anchors, 4) == 1
    assert mean_iou(sizes, anchors) > 0.85


def test_a_rare_size_gets_an_anchor():
    sizes = np.array([[8.0, 8], [10, 40], [400, 300], [300, 6]]).repeat([3000, 300, 6, 6], axis=0)
    assert best_possible_recall(sizes, kmeans_plus_plus(sizes, 6, seed=1), 4) == 1
