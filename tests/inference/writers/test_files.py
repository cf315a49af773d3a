import csv
import shutil
from dataclasses import replace

from kcfs.checkpoint.weights import load_checkpoint, save_checkpoint
from tests.helpers import assert_on_objects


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
