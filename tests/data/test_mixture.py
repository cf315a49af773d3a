"""Several datasets in one training."""

import shutil

import numpy as np
import pytest

import kcfs
from kcfs.data.load import open_dataset
from kcfs.data.sampler import CropSampler
from kcfs.data.transforms import CLASS_MAP_STRIDE
from tests.crops import AS_IT_IS, plain_recipe
from tests.helpers import NAMES, dota_text, paint, scenes, write, write_dataset, yolo_text
from tests.networks import TINY_DENSE

RED_BOX, BLUE_BOX = (0, 10, 10, 50, 40), (1, 110, 50, 150, 100)


def write_set(folder, shown, labelled, name):
    """Each image shows some objects, and labels some of them as the set's one class."""
    for split, count in (("train", 4), ("val", 2)):
        for number in range(count):
            paint(
                folder / split / f"images/{number}.png",
                shown,
                seed=[*f"{name}{split}".encode(), number],
            )
            rows = yolo_text([(0, *box) for _, *box in labelled])
            write(folder / split / f"labels/{number}.txt", rows)
    write(folder / "classes.txt", name)


@pytest.fixture
def mixture(tmp_path):
    """Writes the YAML of two sets that both show red and blue, and that each label one."""
    write_set(tmp_path / "reds", [RED_BOX, BLUE_BOX], [RED_BOX], "auto")
    write_set(tmp_path / "blues", [RED_BOX, BLUE_BOX], [BLUE_BOX], "Storage-Tank")

    def with_keys(reds=(), blues=(), **keys):
        sets = {"reds": {"class_map": {"auto": "car"}, **dict(reds)}, "blues": dict(blues)}
        return write(tmp_path / "mix.yaml", {"names": NAMES, "sets": sets} | keys)

    return with_keys


def test_each_set_is_mapped_to_the_shared_classes_and_labels_only_its_own(mixture):
    found = {
        one.id.split("/")[0]: (one.instances.classes.tolist(), one.labelled_classes.tolist())
        for one in open_dataset(mixture()).splits["val"]
    }
    assert found == {"reds": ([0], [True, False]), "blues": ([1], [False, True])}


def test_a_class_that_is_not_listed_counts_only_where_it_has_a_label(mixture, tmp_path):
    write(tmp_path / "reds/train/labels/0.txt", "")
    samples = open_dataset(mixture(reds={"labelled": ["storage tank"]})).splits["train"]
    reds = [one for one in samples if one.id.startswith("reds")]
    assert reds[0].labelled_classes.tolist() == [False, True]
    assert [one.labelled_classes for one in reds[1:]] == [None] * 3


def test_a_merged_class_is_labelled_where_all_its_parts_are_or_it_has_a_label(mixture, tmp_path):
    for name in ("reds", "blues"):
        write(tmp_path / name / "val/labels/0.txt", "")
    dataset = open_dataset(mixture(blues={"labelled": NAMES}), class_map=["car=storage tank"])
    assert [one.labelled_classes for one in dataset.splits["val"]] == [None, None, [False], None]


def test_no_copy_of_another_set_s_val_image_is_trained_on(mixture, tmp_path):
    shutil.copy(tmp_path / "blues/val/images/1.png", tmp_path / "reds/train/images/2.png")
    dataset = open_dataset(mixture())
    assert len(dataset.splits["train"]) == 7
    assert "reds/train/images/2.png" not in [one.id for one in dataset.splits["train"]]
    assert "copy of blues/val/images/1.png" in str(dataset.problems[-1])


def test_keys_may_have_another_case_or_no_value(mixture):
    [sample, *_] = open_dataset(mixture(reds={"Share": 3, "labelled": None})).splits["val"][2:]
    assert (sample.subset.share, sample.labelled_classes.tolist()) == (3, [True, False])


def test_a_copy_that_would_lose_what_is_unlabelled_is_refused(mixture, cli):
    printed = cli("dataset", "--data", mixture(), "--to", "yolo", status=2)
    assert "does not label every class" in printed.err


def test_a_set_can_be_trained_on_whole(mixture):
    dataset = open_dataset(mixture(reds={"validate": False}))
    assert [len(dataset.splits[split]) for split in ("train", "val")] == [10, 2]


@pytest.mark.parametrize("on_object", [0, 1])
def test_crops_follow_the_shares(mixture, on_object):
    samples = open_dataset(mixture(reds={"share": 4})).splits["train"]
    recipe = plain_recipe(on_object=on_object, mosaic=0)
    maps = CropSampler(samples, recipe, AS_IT_IS, 0).batch(0, 400).labelled_classes
    assert maps[:, 0, 0, 0].mean() == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize(
    "changes", [{"mosaic": 1}, {"crop": 0, "mosaic": 1}, {"mixup": 1}, {"any_scale": True}], ids=str
)
def test_an_object_without_a_label_is_never_background(mixture, changes):
    samples = open_dataset(mixture()).splits["train"]
    recipe = plain_recipe(min_visible=0, **changes)
    batch = CropSampler(samples, recipe, AS_IT_IS, 0).batch(0, 32)
    step = CLASS_MAP_STRIDE
    unlabelled = batch.images[..., ::2] > 150  # red and blue
    for row in range(len(batch.instances)):
        left, top, right, bottom = (batch.instances.boxes[row] + [-2, -2, 3, 3]).clip(0).astype(int)
        place = (batch.instances.images[row], slice(top, bottom), slice(left, right))
        unlabelled[(*place, batch.instances.classes[row])] = False
    unlabelled &= True if batch.ignored is None else ~batch.ignored[..., None]
    unlabelled = unlabelled[:, step // 2 :: step, step // 2 :: step]
    assert unlabelled.sum() > 50
    assert not (unlabelled & batch.labelled_classes).any()


def test_labels_without_an_angle_are_never_turned(mixture, tmp_path):
    write_dataset(tmp_path / "corners", scenes(6), "dota")
    hard = dota_text(scenes(6)["scene0"]).replace(" 0\n", " 1\n", 1)
    write(tmp_path / "corners/labelTxt/scene0.txt", hard)
    entry = {"data": "corners", "validate": False, "difficult_have_angles": False}
    samples = open_dataset(mixture(blues=entry)).splits["train"]
    assert [one.instances.no_angle.tolist() for one in samples[:2]] == [[True, False], [False] * 2]
    assert samples[-1].instances.no_angle.tolist() == [True]
    sampler = CropSampler(samples, plain_recipe(degrees=180), AS_IT_IS, 0)
    sampler._round = None  # as these labels are all upright, their classes pass for round
    labels = sampler.batch(0, 64).instances
    turned = np.abs(labels.boxes[:, 1] - labels.boxes[:, 0]).min(axis=1) > 1e-6
    assert turned[~labels.no_angle].mean() > 0.5
    assert labels.no_angle.sum() > 20
    assert not turned[labels.no_angle].any()


def test_each_set_is_scored_on_the_classes_that_it_labels(mixture, oracle, tmp_path):
    oracle.scaling = AS_IT_IS
    write(tmp_path / "blues/val/labels/0.txt", yolo_text([(0, *BLUE_BOX[1:]), (0, 60, 60, 90, 90)]))
    metrics = kcfs.validate(weights="any.pt", data=mixture(), noplots=True).metrics
    assert metrics["precision"] == 1
    scores = {name: own["map50"] for name, own in metrics["per_set"].items()}
    assert scores == pytest.approx({"reds": 1, "blues": 2 / 3}, abs=0.01)


def test_one_model_learns_both_classes_from_sets_that_contradict_each_other(mixture, tmp_path):
    cfg = write(tmp_path / "tiny.yaml", TINY_DENSE | {"detector": "DualDense"})
    hyp = write(tmp_path / "hyp.yaml", {"lr0": 0.02, "mosaic": 0})
    options = {"imgsz": 96, "epochs": 20, "noval": True, "noplots": True, "noamp": True}
    run = kcfs.train(cfg=cfg, data=mixture(metres={"car": [2, 9]}), hyp=hyp, **options)
    assert run.metrics["per_set"].keys() == {"reds", "blues"}
    model = kcfs.load(run.weights)
    [found] = model(tmp_path / "reds/val/images/0.png", conf_thres=0.7)
    assert found.counts() == {"car": 1, "storage tank": 1}
    assert model.preprocessing.scaling.metres[0] == [2, 9]


def test_a_head_that_cannot_leave_a_class_unlearned_is_refused(mixture, quick):
    with pytest.raises(kcfs.UsageError, match=r"does not label every class.*kcfs2-n"):
        kcfs.train(**quick | {"data": mixture()})
    full = {"labelled": NAMES}
    assert kcfs.train(**quick | {"data": mixture(full, full)}).metrics["per_set"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"reds": {"class_map": {}}}, "'auto' of set reds, which its class_map"),
        ({"reds": {"shares": 2}}, "unknown key 'shares' in set reds. Did you mean"),
        ({"reds": {"share": 0}}, "'share' is 0: it must be above 0"),
        ({"reds": {"labelled": ["cra"]}}, "'cra' in 'labelled' of reds"),
        ({"reds": {"data": "mix.yaml"}}, "lists sets itself"),
        ({"reds": {"data": "nowhere"}}, "nowhere: not found"),
        ({"metres": {"car": [9, 2]}}, "the least length first"),
        ({"metres": {"boat": [2, 9]}}, "'boat' in 'metres'"),
        ({"names": None}, "needs 'names'"),
        ({"sets": ["reds"]}, "'sets' must name"),
        ({"path": "elsewhere"}, "--data-root"),
    ],
)
def test_a_mistake_is_named(mixture, keys, message):
    with pytest.raises(kcfs.UsageError, match=message):
        open_dataset(mixture(**keys))
