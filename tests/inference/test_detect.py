import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import kcfs
from kcfs.checkpoint.weights import load_checkpoint, load_detector, save_checkpoint
from kcfs.nn.fuse import fuse_conv_bn
from tests.helpers import NAMES, SIZE, box_iou, paint, write


def assert_on_objects(boxes, classes, objects, zoom=1):
    assert len(boxes) == len(objects)
    for category, *box in objects:
        assert (
            max(
                box_iou(found, np.multiply(box, zoom))
                for found, own in zip(boxes, classes, strict=True)
                if own == category
            )
            > 0.7
        )


def files_in(folder):
    return sorted(
        path.relative_to(folder).as_posix() for path in folder.rglob("*.*") if path.name[0] != "."
    )


@pytest.mark.parametrize("stored", ["as it is", "three times as large", "turned, with EXIF"])
def test_boxes_land_on_the_objects_of_a_non_square_image(fitted, cli, tmp_path, stored):
    image, exif = Image.open(fitted.images / "scene0.png"), Image.Exif()
    if stored == "three times as large":
        image = image.resize((SIZE[0] * 3, SIZE[1] * 3))
    elif stored == "turned, with EXIF":
        image, exif[0x0112] = image.transpose(Image.Transpose.ROTATE_90), 6
    image.save(tmp_path / "a.jpg", exif=exif, quality=95)
    assert (
        "1 car, 1 storage tank"
        in cli(
            "detect", "--weights", fitted.weights, "--source", "a.jpg", "--save-txt", "--save-conf"
        ).out
    )
    rows = np.loadtxt("runs/detect/exp/labels/a.txt")
    centres, sides = rows[:, 1:3] * SIZE, rows[:, 3:5] * SIZE
    assert_on_objects(
        np.hstack([centres - sides / 2, centres + sides / 2]), rows[:, 0], fitted.labels["scene0"]
    )
    width, height = Image.open("runs/detect/exp/a.jpg").size
    assert width / height == SIZE[0] / SIZE[1]


def test_the_api_takes_paths_arrays_and_lists(fitted, tmp_path):
    model, path = kcfs.load(fitted.weights), fitted.images / "scene1.png"
    pixels = np.array(Image.open(path))
    results = model([path, str(path), pixels, pixels / 255, Image.open(path)])
    assert len(results) == 5
    for found in results:
        assert_on_objects(found.boxes, found.classes, fitted.labels["scene1"])
        assert np.allclose(found.boxes, results[0].boxes, atol=1e-3)
    assert results[0].names == NAMES
    assert len(model(fitted.images)) == 8
    assert model(path, classes=["CAR"])[0].counts() == {"car": 1}
    assert results[2]._repr_png_().startswith(b"\x89PNG")
    results[0].save("drawn.png")
    assert np.array_equal(np.array(Image.open("drawn.png")), results[2].draw())
    assert not np.array_equal(results[2].draw(), pixels)
    with pytest.raises(kcfs.UsageError, match="source image"):
        results[0].save(path)
    with pytest.raises(kcfs.UsageError, match="shape"):
        model(pixels.transpose(2, 0, 1))


def test_the_default_threshold_is_the_checkpoints(fitted, tmp_path):
    checkpoint = load_checkpoint(fitted.weights)
    assert checkpoint.confidence == fitted.run.metrics["confidence"]
    save_checkpoint(replace(checkpoint, confidence=0.9999), tmp_path / "strict.pt")
    model, path = kcfs.load("strict.pt"), fitted.images / "scene0.png"
    assert (len(model(path)[0]), len(model(path, conf=checkpoint.confidence)[0])) == (0, 2)


def test_nothing_caps_detections(fitted):
    model, pixels = (
        kcfs.load(fitted.weights, imgsz=256),
        np.array(Image.open(fitted.images / "scene0.png")),
    )
    assert len(model(pixels, conf=0, iou=1)[0]) > 10_000
    assert len(model(pixels, conf=0, max_det=7)[0]) == 7


def test_every_image_gets_its_own_output(fitted, cli, tmp_path):
    for name in ("a/1.jpg", "b/1.jpg", "b/1.png", "影像/DJI_01.JPG"):
        paint(tmp_path / "in" / name, fitted.labels["scene0"])
    cli("detect", "--weights", fitted.weights, "--source", "in", "--save-txt")
    pictures = ["a/1.jpg", "b/1.jpg.jpg", "b/1.png.png", "影像/DJI_01.JPG"]
    assert files_in(tmp_path / "runs/detect/exp") == sorted(
        pictures + [f"labels/{name[:-4]}.txt" for name in pictures]
    )
    cli("detect", "--weights", fitted.weights, "--source", "in/*/*.jpg")
    assert files_in(tmp_path / "runs/detect/exp2") == ["a/1.jpg", "b/1.jpg"]
    assert "4/4" in cli("detect", "--weights", fitted.weights, "--source", ".", "--nosave").out


def test_unreadable_images_are_listed_and_the_rest_is_done(fitted, cli, tmp_path):
    shutil.copytree(fitted.images, "in")
    write(tmp_path / "in/scene3.png", "not an image")
    assert (
        "scene3.png"
        in cli("detect", "--weights", fitted.weights, "--source", "in", "--batch", 4, status=1).err
    )
    assert len(files_in(tmp_path / "runs/detect/exp")) == 7


def test_sources_are_never_overwritten(fitted, cli, tmp_path):
    before = paint(tmp_path / "in/a.png").read_bytes()
    cli(
        "detect",
        "--weights",
        fitted.weights,
        "--source",
        "in",
        "--project",
        ".",
        "--name",
        "in",
        "--exist-ok",
        status=2,
    )
    assert (tmp_path / "in/a.png").read_bytes() == before


def test_names_stay_text_in_tables_and_paths(fitted, cli, tmp_path):
    save_checkpoint(
        replace(load_checkpoint(fitted.weights), names=["=1+1", "../../up"]), tmp_path / "odd.pt"
    )
    shutil.copy(fitted.images / "scene0.png", "@a,b.png")
    cli(
        "detect",
        "--weights",
        "odd.pt",
        "--source",
        "@a,b.png",
        "--save-csv",
        "--save-crop",
        "--nosave",
    )
    with (tmp_path / "runs/detect/exp/predictions.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert {(row["image"], row["class"]) for row in rows} == {
        ("'@a,b.png", "'=1+1"),
        ("'@a,b.png", "../../up"),
    }
    boxes = [[float(row[key]) for key in ("x1", "y1", "x2", "y2")] for row in rows]
    assert_on_objects(boxes, ["up" in row["class"] for row in rows], fitted.labels["scene0"])
    assert len(list((tmp_path / "runs/detect/exp/crops").glob("*/*.jpg"))) == 2


def test_folding_batch_norm_and_early_thresholds_change_nothing(fitted):
    plain = load_detector(load_checkpoint(fitted.weights), fitted.weights).eval()
    images = torch.rand(1, 3, 64, 96, generator=torch.Generator().manual_seed(0))
    decoded = plain(images)[0].detach()
    expected = (decoded[:, 4] * decoded[:, 5:].amax(1)).sort().values
    (found,) = fuse_conv_bn(plain).predict(images, float(expected[-51:-49].mean()))
    assert found.scores.sort().values.tolist() == pytest.approx(expected[-50:].tolist(), rel=1e-2)
