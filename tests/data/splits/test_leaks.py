"""Made splits share nothing, and a user's own leaks are counted."""

import json
import re
import shutil

import cv2
import numpy as np
import pytest
import shapely
from PIL import Image, ImageEnhance
from rasterio.transform import Affine

import kcfs
from kcfs.data.load import open_dataset
from tests.helpers import scenes, shared, write, write_dataset, yolo_text
from tests.scenery import UTM, on_map, write_layer, write_raster


def terrain(seed, size, objects=()):
    """Ground with detail at every scale, and red objects."""
    rng = np.random.default_rng(seed)
    layers = (
        cv2.resize(rng.normal(0, 14, (size[1] // cell + 2, size[0] // cell + 2)), size)
        for cell in (3, 8, 24)
    )
    pixels = (85 + sum(layers))[..., None].repeat(3, axis=2).clip(0, 150).astype(np.uint8)
    for _, left, top, right, bottom in objects:
        pixels[top:bottom, left:right] = (240, 40, 40)
    return pixels


def save(folder, name, image, objects):
    (folder / "images").mkdir(parents=True, exist_ok=True)
    image.save(folder / "images" / f"{name}.jpg", quality=80)
    write(folder / "labels" / f"{name}.txt", yolo_text(objects, image.size))


def photo(number):
    objects = [(0, 20 + 3 * number % 90, 30, 40 + 3 * number % 90, 50)]
    return Image.fromarray(terrain(number, (160, 128), objects)), objects


def grid_of_objects(side, step=50):
    return [(0, x, y, x + 14, y + 14) for x in range(15, side, step) for y in range(15, side, step)]


def clip_to_window(objects, left, top, side):
    return [
        (c, x1 - left, y1 - top, x2 - left, y2 - top)
        for c, x1, y1, x2, y2 in objects
        if left <= x1 and top <= y1 and x2 <= left + side and y2 <= top + side
    ]


def write_tiles(folder, pattern, scene=1, side=700):
    """Tiles of 100 px that overlap by half."""
    objects = grid_of_objects(side)
    pixels = terrain(scene, (side, side), objects)
    for x in range(0, side - 99, 50):
        for y in range(0, side - 99, 50):
            name = pattern.format(scene=scene, x=x, y=y, right=x + 100, bottom=y + 100)
            tile = Image.fromarray(pixels[y : y + 100, x : x + 100])
            save(folder, name, tile, clip_to_window(objects, x, y, 100))
    return folder


def write_chips(folder, corners, objects, side=100):
    for number, (x, y) in enumerate(corners):
        place = UTM | {"transform": UTM["transform"] @ Affine.translation(x, y)}
        write_raster(folder / f"{x}-{y}-{number}.tif", terrain(number, (side, side)), **place)
    write_layer(folder / "labels.gpkg", [on_map(one[1:]) for one in objects])
    return folder


def ground(ids, side=100):
    """Of tiles and chips whose names end in their corner, and of their parts."""
    boxes = []
    for name in ids:
        if chip := re.fullmatch(r"(\d+)-(\d+)-\d+\.tif(?: \[(\d+):(\d+), (\d+):(\d+)\])?", name):
            x, y = int(chip[1]), int(chip[2])
            left, right, top, bottom = map(int, chip.groups()[2:]) if chip[3] else (0, side) * 2
            boxes.append(shapely.box(x + left, y + top, x + right, y + bottom))
        else:
            x, y = map(int, re.search(r"(?:__\d+__|scene\d_)(\d+)_+(\d+)", name).groups())
            boxes.append(shapely.box(x, y, x + side, y + side))
    return shapely.union_all(boxes)


def ids(dataset, split):
    return [sample.id for sample in dataset.splits[split]]


def listed(run, split):
    return (run.folder / f"splits/{split}.txt").read_text().splitlines()


def test_copies_of_a_photo_share_a_split_whatever_their_names(tmp_path):
    names = iter(np.random.default_rng(0).permutation(1000))
    origin = {}
    for number in range(24):
        image, objects = photo(number)
        for copy in (
            image,
            ImageEnhance.Brightness(image).enhance(1.3),
            image.resize((200, 160)).transpose(Image.Transpose(number % 7)),
        ):
            save(tmp_path, name := str(next(names)), copy, objects)
            origin[name] = number
    splits = open_dataset(tmp_path).splits
    photos = [{origin[one.path.stem] for one in samples} for samples in splits.values()]
    assert list(map(len, photos)) == [17, 5, 2]
    assert sum(map(len, splits.values())) == 72


def test_roboflows_variants_of_one_upload_share_a_split(tmp_path):
    for number in range(30):
        save(tmp_path, f"upload{number % 10}_jpg.rf.{number:032x}", *photo(number))
    splits = open_dataset(tmp_path).splits.values()
    assert [len({one.path.name.split("_")[0] for one in own}) for own in splits] == [7, 2, 1]


@pytest.mark.parametrize(
    "pattern",
    [
        "P000{scene}__1__{x}___{y}",
        "P000{scene}__100__{x}___{y}",
        "scene{scene}_{x}_{y}_{right}_{bottom}",
    ],
)
def test_tiles_are_split_by_ground_and_those_on_the_cut_are_counted(tmp_path, cli, pattern):
    dataset = open_dataset(write_tiles(tmp_path, pattern, side=500))
    assert ground(ids(dataset, "train")).intersection(ground(ids(dataset, "val"))).area == 0
    assert [len(samples) for samples in dataset.splits.values()] == [54, 18]
    summary = json.loads(cli("dataset", "--data", tmp_path, "--json").out)
    assert summary["left_out"] == 9
    assert "(9 such images)" in summary["problems"][0]["message"]


def test_the_tiles_of_many_scenes_are_dealt_by_scene(tmp_path):
    for scene in range(10):
        write_tiles(tmp_path, "P000{scene}__1__{x}___{y}", scene, side=150)
    splits = open_dataset(tmp_path).splits.values()
    assert [len({one.path.stem[:5] for one in own}) for own in splits] == [7, 2, 1]
    assert sum(map(len, splits)) == 40


def test_tiles_at_another_scale_show_the_same_ground(tmp_path):
    for split, name in (("train", "P1__1__400___400"), ("val", "P1__0.5__150___150")):
        save(tmp_path / split, name, *photo(len(split)))
    save(tmp_path / "val", "P1__0.5__0___0", *photo(0))
    [problem] = open_dataset(tmp_path).problems
    assert problem.detail.path.stem == "P1__0.5__150___150"


def test_overlapping_chips_are_split_by_ground_and_empty_ones_are_background(tmp_path):
    objects = [one for one in grid_of_objects(730, 45) if not 250 < one[1] < 400 or one[2] < 200]
    corners = [(90 * column, 90 * row) for row in range(8) for column in range(8)]
    dataset = open_dataset(write_chips(tmp_path, corners, objects))
    assert ground(ids(dataset, "train")).intersection(ground(ids(dataset, "val"))).area == 0
    assert len(dataset.samples) == 64
    assert sum(not len(sample.instances.xyxy) for sample in dataset.samples) == 5
    assert len(dataset.splits["val"]) == 16
    assert len(dataset.left_out) == 8


@pytest.mark.parametrize("dates", [3, 12])
def test_dates_of_one_scene_are_cut_in_one_place(tmp_path, dates):
    dataset = open_dataset(write_chips(tmp_path, [(0, 0)] * dates, grid_of_objects(200), 200))
    assert [len(samples) for samples in dataset.splits.values()] == [dates, dates]
    assert ground(ids(dataset, "train")).intersection(ground(ids(dataset, "val"))).area == 0


def test_without_a_clean_val_training_goes_on_and_the_score_is_marked(tmp_path, quick):
    image, objects = photo(0)
    for number in range(6):
        save(
            tmp_path / "one", f"frame{number}", image.rotate(0, translate=(number % 2, 0)), objects
        )
    run = kcfs.train(**quick | {"data": tmp_path / "one", "epochs": 1})
    assert run.metrics["leaked_images"] == run.metrics["images"] == 1
    assert run.metrics["without_leaked"] is None
    assert kcfs.validate(weights=run.weights, noplots=True).metrics["leaked_images"] == 1


def test_trained_ground_stays_out_of_val_through_generations(tmp_path, quick):
    corners = [(1000 * number, 0) for number in range(12)]
    objects = [
        (0, x + a, b, x + c, d) for x, _ in corners for _, a, b, c, d in grid_of_objects(100)
    ]
    options = quick | {"data": write_chips(tmp_path / "scenes", corners, objects), "epochs": 1}
    run = kcfs.train(**options)
    trained = ground(listed(run, "train"))
    for name in listed(run, "train")[:2] + listed(run, "val")[:1]:
        (tmp_path / "scenes" / name).unlink()
    second = kcfs.train(**options, weights=run.weights)
    assert ground(listed(second, "val")).area > 0
    assert ground(listed(second, "val")).intersection(trained).area == 0
    # Other files, which overlap the scenes that only the first run knew.
    moved = [(x + 20, 0) for x, _ in corners]
    options |= {"data": write_chips(tmp_path / "later", moved, objects)}
    third = kcfs.train(**options, weights=second.weights)
    for split in ("val", "test"):
        if (third.folder / f"splits/{split}.txt").exists():
            assert ground(listed(third, split)).intersection(trained).area == 0
    assert (third.metrics["leaked_images"], third.metrics["images"] > 0) == (0, True)


def test_copies_of_trained_photos_stay_out_of_a_later_val(tmp_path, quick):
    for number in range(10):
        image, objects = photo(number)
        save(tmp_path / "first", f"a{number}", image, objects)
        save(tmp_path / "second", f"b{number}", ImageEnhance.Contrast(image).enhance(0.7), objects)
    first = kcfs.train(**quick | {"data": tmp_path / "first", "epochs": 1})
    scored = kcfs.validate(weights=first.weights, data=tmp_path / "second", noplots=True).metrics
    trained = {name.replace("/a", "/b") for name in listed(first, "train")}
    assert set(scored["leaked_ids"]) == trained
    second = kcfs.train(**quick | {"data": tmp_path / "second", "epochs": 1}, weights=first.weights)
    assert trained <= set(listed(second, "train"))
    assert second.metrics["leaked_images"] == 0


def test_a_leaking_split_is_kept_and_scored_without_the_leak_too(tmp_path, cli):
    for number in range(4):
        save(tmp_path / "set/train", f"t{number}", *photo(number))
        image, objects = photo(number + 3)
        save(
            tmp_path / "set/val", f"v{number}", ImageEnhance.Brightness(image).enhance(0.8), objects
        )
        if number < 2:  # only the copy and one other image are detected
            write(tmp_path / f"found/v{number}.txt", yolo_text(objects, image.size)[:-1] + " 0.9")
    printed = cli("val", "--predictions", "found", "--data", "set", "--protocol", "voc12").out
    metrics = json.loads((tmp_path / "runs/val/exp/metrics.json").read_text())
    assert (metrics["images"], metrics["map50"], metrics["leaked_images"]) == (4, 0.5, 1)
    assert metrics["without_leaked"]["map50"] == pytest.approx(1 / 3)
    assert re.search(r"1 of the 4 images.*mAP50 is 0\.333", printed)
    assert "Without them" in (tmp_path / "runs/val/exp/review.html").read_text()


def test_an_image_counts_once_in_a_split(tmp_path):
    write_dataset(tmp_path / "train", scenes(3))
    write_dataset(tmp_path / "val/all", {f"v{k}": v for k, v in scenes(2).items()})
    shutil.copytree(tmp_path / "val/all", tmp_path / "val/subset")
    assert [len(samples) for samples in open_dataset(tmp_path).splits.values()] == [3, 2]


def test_nested_test_subsets_count_once():
    assert len(open_dataset(shared("cases/nested-test-subsets/data")).splits["test"]) == 3


def test_chips_in_a_local_crs_are_split_by_ground_too(tmp_path):
    crs = 'LOCAL_CS["site",UNIT["metre",1],AXIS["Easting",EAST],AXIS["Northing",NORTH]]'
    pixels = terrain(0, (1250, 100))
    for number in range(24):
        place = {"crs": crs, "transform": Affine(1, 0, 50 * number, 0, -1, 100)}
        write_raster(tmp_path / f"images/{number}.tif", pixels[:, 50 * number :][:, :100], **place)
        write(tmp_path / f"labels/{number}.txt", "0 0.5 0.5 0.2 0.2\n")
    splits = open_dataset(tmp_path).splits
    train, val = ({int(one.path.stem) for one in splits[name]} for name in ("train", "val"))
    assert min(abs(a - b) for a in train for b in val) == 2
