import os
import signal
from itertools import count
from pathlib import Path

import cv2

from tests.helpers import ROOT, write
from tests.mosaics import DETECT, OBJECTS, boxes_of, found_boxes, mosaic, write_vrt
from tests.runs import RUN, stop_at
from tests.scenery import FOUR_TILES, UTM, painted, write_raster


def test_resuming_redoes_the_windows_of_a_changed_source(oracle, cli):
    mosaic(OBJECTS)
    stop_at(oracle, 3)
    cli(*DETECT, "all.vrt", status=130)
    changed = [(0, 300, 200, 340, 240), *OBJECTS[1:]]
    mosaic(changed)
    oracle.tiles.clear()
    cli("detect", "--resume")
    assert (found_boxes(), len(oracle.tiles)) == (boxes_of(changed), 2)


def test_resuming_redoes_a_finished_mosaic_and_drops_its_outputs(oracle, cli):
    mosaic(OBJECTS)
    write_vrt("later.vrt", {"inner.vrt": (0, 3072)})
    stop_at(oracle, 4)
    cli(*DETECT, "[al]*.vrt", "--save-crop", "--save-txt", status=130)
    mosaic([])
    cli("detect", "--resume")
    assert found_boxes() == list(RUN.glob("crops/*")) == list(RUN.glob("labels/*.txt")) == []


def test_a_run_of_version_0_1_resumes(oracle, cli):
    objects = [(0, 20, 20, 60, 50), (1, 1900, 10, 1950, 40)]
    write(Path("any.pt"), "weights")
    Path("in").mkdir()
    for name in "ab":
        cv2.imwrite(f"in/{name}.bmp", painted(objects, (2000, 64))[..., ::-1])
    for name in ("any.pt", "in/a.bmp", "in/b.bmp"):
        os.utime(name, (1e9, 1e9))
    write(RUN / ".kcfs-run", "")
    for file in (ROOT / "tests/fixtures/unfinished-detect").iterdir():
        write(RUN / ".unfinished" / file.name, file.read_text().replace("<cwd>", str(Path.cwd())))
    cli("detect", "--resume")
    assert (found_boxes(), len(oracle.tiles)) == (boxes_of(objects * 2), 1)


def test_an_interrupted_folder_resumes_within_its_scene(oracle, cli, tmp_path):
    for name in "abc":
        write_raster(
            tmp_path / f"in/{name}.tif",
            painted([(0, 20, 935, 1980, 965), (1, 5, 5, 25, 25)], FOUR_TILES),
            **UTM,
        )
    command = ("detect", "--weights", "any.pt", "--source", "in", "--save-csv", "--nosave")
    cli(*command, "--name", "unbroken")
    tiles = count(1)
    oracle.before_tile = lambda: (
        next(tiles) == 7 and signal.default_int_handler(signal.SIGINT, None)
    )
    cli(*command, status=130)
    assert sorted(path.name for path in (tmp_path / RUN).glob("[!.]*")) == ["a.gpkg"]
    with next((tmp_path / RUN).glob(".*/*.jsonl")).open("a") as journal:
        journal.write('\n{"file": "cut sh')
    assert "--conf-thres cannot change" in cli("detect", "--resume", "--conf", 0.5, status=2).err
    oracle.tiles.clear()
    assert "Found 3 storage tank, 3 car" in cli("detect", "--resume").out.replace(
        "3 car, 3 storage tank", "3 storage tank, 3 car"
    )
    assert len(oracle.tiles) == 6
    tables = [
        (tmp_path / f"runs/detect/{name}/predictions.csv").read_bytes()
        for name in ("exp", "unbroken")
    ]
    assert tables[0] == tables[1]
    assert "no unfinished run" in cli("detect", "--resume", status=2).err
