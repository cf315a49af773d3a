import numpy as np
import pytest
import torch

from kcfs.structures.arrays import to_numpy
from kcfs.structures.instances import Instances

BOXES = [[0.0, 0, 10, 20], [30, 40, 70, 60], [90, 90, 120, 130]]
DIAMOND = [[20.0, 0], [40, 20], [20, 40], [0, 20]]


@pytest.fixture(params=[np.array, torch.tensor], ids=["numpy", "torch"])
def array(request):
    return request.param


@pytest.fixture
def three(array):
    return Instances(array(BOXES), array([2, 0, 1]), array([0.25, 0.75, 0.5]))


def listed(instances):
    return {name: one.tolist() for name, one in vars(instances).items() if one is not None}


def test_a_slice_a_mask_and_indices_take_rows_of_every_column(three, array):
    wanted = {"boxes": BOXES[1:], "classes": [0, 1], "scores": [0.75, 0.5]}
    for rows in (slice(1, None), three.scores > 0.3, array([1, 2])):
        assert listed(three[rows]) == wanted
        assert type(three[rows].boxes) is type(three.boxes)
    assert three[array([2, 2, 0])].classes.tolist() == [1, 1, 2]
    assert (len(three), len(three[:0]), three[:0].boxes.shape) == (3, 0, (0, 4))


def test_cat_keeps_the_order_and_the_columns_that_all_parts_have(three):
    joined = Instances.cat([three[2:], three[:2]])
    assert listed(joined) == listed(three[[2, 0, 1]])
    assert type(joined.boxes) is type(three.boxes)
    unscored = Instances(three.boxes[:1], three.classes[:1])
    assert listed(Instances.cat([three, unscored])) == {
        "boxes": [*BOXES, BOXES[0]],
        "classes": [2, 0, 1, 2],
    }


def test_empty_parts_change_neither_the_kind_of_box_nor_the_columns(three, array):
    oriented = Instances(array([DIAMOND]), array([1]), difficult=array([True]))
    assert listed(Instances.cat([three[:0], oriented])) == listed(oriented)
    assert Instances.cat([oriented[:0], oriented[:0]]).boxes.shape == (0, 4, 2)


def test_batched_numbers_each_row_by_its_part_and_counts_empty_parts(three):
    batch = Instances.batched([three[:2], three[:0], three[2:]])
    assert listed(batch) == listed(three) | {"images": [0, 0, 2]}
    assert listed(batch[batch.classes == 1])["images"] == [2]


def test_upright_boxes_become_clockwise_corners_and_come_back(three):
    oriented = three.as_kind(True)
    assert (three.oriented, oriented.oriented) == (False, True)
    assert oriented.boxes[1].tolist() == [[30, 40], [70, 40], [70, 60], [30, 60]]
    assert listed(oriented.as_kind(False)) == listed(three.as_kind(False)) == listed(three)


def test_corners_become_the_box_around_them_unless_their_file_gave_a_tighter_one():
    boxes, classes = np.array([DIAMOND]), np.array([0])
    assert Instances(boxes, classes).as_kind(False).boxes.tolist() == [[0, 0, 40, 40]]
    tight = Instances(boxes, classes, tight_xyxy=np.array([[5.0, 5, 35, 35]]))
    assert listed(tight.as_kind(False)) == {"boxes": [[5, 5, 35, 35]], "classes": [0]}
    assert listed(tight.as_kind(True)) == listed(tight)


def test_a_window_shifts_and_clips_upright_boxes_and_drops_none(three):
    inside = three.map(to_numpy).in_window((20, 10, 100, 110))  # which takes only NumPy's arrays
    boxes = [[0, 0, 0, 10], [10, 30, 50, 50], [70, 80, 80, 100]]
    assert listed(inside) == listed(three) | {"boxes": boxes}


def test_a_window_leaves_corners_whole_and_clips_their_upright_boxes():
    inside = Instances(np.array([DIAMOND]), np.array([0])).in_window((10, 5, 100, 30))
    assert inside.boxes.tolist() == [[[10, -5], [30, 15], [10, 35], [-10, 15]]]
    assert inside.xyxy.tolist() == [[0, 0, 30, 25]]


def test_labels_have_false_flags_unless_they_are_given():
    labels = Instances.labels(np.array(BOXES), np.arange(3), crowd=np.array([False, True, False]))
    assert labels.crowd.tolist() == [False, True, False]
    assert labels.difficult.tolist() == labels.offcut.tolist() == [False] * 3
