from dataclasses import replace

import cv2
import pytest
from rasterio.transform import Affine

from tests.runs import detect_one
from tests.scenery import UTM, painted, write_raster


@pytest.mark.parametrize(
    ("place", "tile"),
    [
        (UTM | {"transform": Affine(0.05, 0, 500_000, 0, -0.05, 6_650_000)}, (192, 256)),
        # At 60° north, a Mercator metre and a degree of longitude have half their usual length.
        ({"crs": "EPSG:3857", "transform": Affine(0.1, 0, 0, 0, -0.1, 8_399_738)}, (192, 256)),
        ({"crs": "EPSG:4326", "transform": Affine(8.98e-7, 0, 9, 0, -8.98e-7, 60)}, (384, 256)),
    ],
)
def test_a_scene_is_resampled_to_the_models_ground_resolution(oracle, tmp_path, place, tile):
    oracle.scaling = replace(oracle.scaling, gsd=0.5)
    found = detect_one(
        write_raster(tmp_path / "a.tif", painted([(0, 500, 700, 900, 1000)], (2500, 1900)), **place)
    )
    assert oracle.tiles == [tile]
    assert found.boxes[0] == pytest.approx([500, 700, 900, 1000], abs=10)


def test_a_plain_image_takes_its_scale_from_the_options(oracle, cli, tmp_path):
    cv2.imwrite("a.png", painted([], (2560, 1280)))
    command = ("detect", "--weights", "any.pt", "--source", "a.png", "--nosave")
    assert "Give --scale" in cli(*command, "--gsd", 0.1, status=2).err
    oracle.scaling = replace(oracle.scaling, gsd=0.5)
    assert "scaled by 0.2, from 0.1 to the model's 0.5 m" in cli(*command, "--gsd", 0.1).out
    assert "scaled by 0.4" in cli(*command, "--scale", 0.4).out
    assert "scaled by 0.25" in cli(*command, "--imgsz", 640).out
    assert oracle.tiles == [(256, 512), (512, 1024), (320, 640)]
    assert "enlarged 60 times" in cli(*command, "--gsd", 30, status=1).err
