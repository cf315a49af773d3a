import os
from pathlib import Path

import pytest

from tests.helpers import write
from tests.mosaics import DETECT, SIZE, scene
from tests.runs import stop_at
from tests.scenery import on_map, write_layer


@pytest.mark.parametrize(
    ("option", "given", "edited"),
    [
        ("--aoi", "aoi.shp", "aoi.prj"),
        ("--aoi", "aoi.gpkg:aoi", "aoi.gpkg"),
        ("--weights", "net_openvino_model", "net_openvino_model/net.bin"),
    ],
)
def test_no_part_of_the_model_or_the_area_may_change(oracle, cli, option, given, edited):
    scene()
    for name in ("aoi.shp", "aoi.gpkg"):
        write_layer(Path(name), [on_map((0, 0, *SIZE))])
    write(Path("net_openvino_model/net.bin"), "weights")
    stop_at(oracle, 1)
    cli(*DETECT, "a.tif", option, given, status=130)
    os.utime(edited, (1e9, 1e9))
    assert "have changed" in cli("detect", "--resume", status=2).err
