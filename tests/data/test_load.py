import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kcfs.data.load import open_dataset
from tests.data.label_files import KINDS, read_one
from tests.helpers import NAMES, objects_of, paint, scenes, shared, write, write_dataset

CORNERS = st.tuples(st.integers(0, 150), st.integers(0, 80), st.integers(1, 50), st.integers(1, 40))


@pytest.mark.parametrize(
    ("folder", "images", "objects"),
    [
        ("NWPU VHR-10 dataset", 800, [757, 302, 655, 390, 524, 159, 163, 224, 124, 598]),
        ("rsod-sample", 10, [83, 59]),
        ("ucas-aod-sample", 2, [19, 31]),
        ("dota-sample", 3, 130 + 536 + 64),
        ("dota-small", 341, 14_322),
    ],
)
def test_counts_of_real_datasets(cli, folder, images, objects):
    summary = json.loads(cli("dataset", "--data", shared(f"data/{folder}"), "--json").out)
    splits = summary["splits"].values()
    counts = [sum(split["instances"][name] for split in splits) for name in summary["names"]]
    assert sum(split["images"] for split in splits) == images
    assert (counts if isinstance(objects, list) else sum(counts)) == objects


def test_nwpu_has_its_fixed_split():
    splits = open_dataset("nwpu.yaml", data_root=shared("data/NWPU VHR-10 dataset")).splits.values()
    assert [(len(split), sum(len(one.instances) for one in split)) for split in splits] == [
        (560, 2742),
        (160, 778),
        (80, 376),
    ]


@pytest.mark.parametrize(
    ("data", "folder"),
    [
        ("rsod.yaml", "rsod-sample"),
        ("ucas-aod-car.yaml", "ucas"),
        ("ucas-aod.yaml", "ucas"),
        (None, "nwpu"),
    ],
)
def test_the_papers_layouts_train_and_validate(cli, tmp_path, quick, data, folder):
    root = tmp_path / folder
    for number, objects in enumerate(scenes(6).values()):
        _, x1, y1, x2, y2 = objects[0]
        if folder == "ucas":
            for kind in ("CAR", "PLANE", "Neg"):
                paint(root / kind / f"P{number:04}.png", objects[:1])
            row = "\t".join(
                f"{value:e}"
                for value in (x1, y1, x2, y1, x2, y2, x1, y2, 0, x1, y1, x2 - x1, y2 - y1)
            )
            for kind in ("CAR", "PLANE"):
                write(root / kind / f"P{number:04}.txt", row + "\t\r\n")
        elif folder == "nwpu":
            paint(root / f"positive image set/00{number}.jpg", objects[:1])
            paint(root / f"negative image set/00{number}.jpg")
            write(
                root / f"ground truth/00{number}.txt",
                f"({x1:3},{y1:3}),({x2:3},{y2:3}),10 \r\n\r\n",
            )
    if folder == "rsod-sample":
        root = shared("data/rsod-sample")
    where = ["--data", data, "--data-root", root] if data else ["--data", root]
    cli(
        "train",
        "--cfg",
        quick["cfg"],
        *where,
        "--img",
        64,
        "--epochs",
        1,
        "--batch",
        2,
        "--noplots",
    )
    cli("val", "--weights", "runs/train/exp/weights/best.pt", "--noplots")
    trained, scored = (
        json.loads((tmp_path / f"runs/{run}/exp/metrics.json").read_text())
        for run in ("train", "val")
    )
    assert trained["per_class"] == scored["per_class"]
    assert scored["instances"] > 0


@given(
    st.lists(st.lists(CORNERS, min_size=2, max_size=5, unique=True), min_size=1, max_size=3),
    st.sampled_from(KINDS),
)
def test_every_format_gives_the_same_boxes(images, kind):
    labels = {
        f"s{number}": [(row % 2, x, y, x + w, y + h) for row, (x, y, w, h) in enumerate(boxes)]
        for number, boxes in enumerate(images)
    }
    with tempfile.TemporaryDirectory() as folder:
        dataset = open_dataset(write_dataset(Path(folder), labels, kind))
    assert (dataset.format, dataset.problems) == (kind, [])
    assert [name.replace("-", " ") for name in dataset.names] == NAMES
    assert objects_of(dataset) == labels


def test_a_change_of_the_same_length_is_seen(tmp_path):
    assert read_one(tmp_path, "1 0.5 0.5 0.2 0.2").samples[0].instances.classes.tolist() == [1]
    assert read_one(tmp_path, "2 0.5 0.5 0.2 0.2").samples[0].instances.classes.tolist() == [2]
    write(tmp_path / "classes.txt", "a\nb\nc")
    assert open_dataset(tmp_path).names == ["a", "b", "c"]
