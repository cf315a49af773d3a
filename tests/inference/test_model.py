from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import kcfs
from kcfs.checkpoint.weights import load_checkpoint, save_checkpoint
from tests.helpers import NAMES, assert_on_objects
from tests.scenery import painted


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


def test_one_class_is_chosen_by_number_or_by_a_name_that_is_one(oracle):
    model, pixels = kcfs.load("any.pt"), painted([(0, 5, 5, 50, 50), (1, 60, 5, 90, 50)], (640, 64))
    model.rename(["1", "2"], "a test")
    assert [model(pixels, classes=one)[0].counts() for one in ("1", 1)] == [{"1": 1}, {"2": 1}]
