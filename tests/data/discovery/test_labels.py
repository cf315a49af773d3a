"""Datasets as they are published and exported."""

import json

import pytest

from kcfs import UsageError
from kcfs.data.load import open_dataset
from tests.helpers import (
    NAMES,
    coco_text,
    errors_of,
    objects_of,
    paint,
    scenes,
    stems_by_split,
    voc_text,
    write,
    write_dataset,
    yolo_text,
)

LABELS = scenes(4)
HALVES = {"train": ["scene0", "scene1"], "val": ["scene2", "scene3"]}


def lay_out(folder, image, label, text=yolo_text, val="val"):
    for split, listed in HALVES.items():
        for stem in listed:
            names = {"split": val if split == "val" else split, "stem": stem}
            paint(folder / image.format(**names))
            if label:
                write(folder / label.format(**names), text(LABELS[stem]))


def roboflow(folder):
    lay_out(folder, "{split}/images/{stem}.jpg", "{split}/labels/{stem}.txt", val="valid")
    paths = {"train": "../train/images", "val": "../valid/images", "test": "../test/images"}
    write(folder / "data.yaml", {**paths, "nc": 2, "names": NAMES, "roboflow": {"version": 1}})
    write(folder / "README.roboflow.txt", "Exported on 1 May 2024")


def roboflow_coco(folder):
    lay_out(folder, "{split}/{stem}.png", None, val="valid")
    for split, listed in zip(("train", "valid"), HALVES.values(), strict=True):
        write(
            folder / split / "_annotations.coco.json",
            coco_text({stem: LABELS[stem] for stem in listed}),
        )


def roboflow_voc(folder):
    lay_out(folder, "{split}/{stem}.jpg", "{split}/{stem}.xml", voc_text, val="valid")


def cvat_darknet(folder):
    lay_out(folder, "obj_{split}_data/{stem}.jpg", "obj_{split}_data/{stem}.txt", val="valid")
    write(folder / "obj.names", "\n".join(NAMES))
    for split, listed in zip(("train", "valid"), HALVES.values(), strict=True):
        write(
            folder / f"{split}.txt",
            "".join(f"data/obj_{split}_data/{stem}.jpg\n" for stem in listed),
        )


def cvat_yaml(folder):
    lay_out(folder, "images/{split}/{stem}.jpg", "labels/{split}/{stem}.txt")
    write(
        folder / "data.yaml",
        {
            "path": ".",
            "Train": "train.txt",
            "Validation": "val.txt",
            "names": dict(enumerate(NAMES)),
        },
    )
    for split, listed in HALVES.items():
        write(
            folder / f"{split}.txt",
            "".join(f"data\\images\\{split}\\{stem}.jpg\r\n" for stem in listed),
        )


def pascal_voc(folder):
    lay_out(folder, "JPEGImages/{stem}.jpg", "Annotations/{stem}.xml", voc_text)
    paint(folder / "SegmentationClass/scene0.png")
    for split, listed in {**HALVES, "trainval": list(LABELS)}.items():
        write(folder / f"ImageSets/Main/{split}.txt", "\n".join(listed))


def coco(folder):
    lay_out(folder, "{split}2017/{stem}.png", None)
    for split, listed in HALVES.items():
        write(
            folder / f"annotations/instances_{split}2017.json",
            coco_text({stem: LABELS[stem] for stem in listed}),
        )
        write(folder / f"annotations/captions_{split}2017.json", '{"images": []}')


def other_letter_case(folder):
    lay_out(folder, "Images/{split}/{stem}.JPG", "LABELS/{split}/{stem}.TXT", val="Val")
    write(folder / "Classes.txt", "\n".join(NAMES))
    write(folder / "Images/train/._scene0.JPG", "what macOS leaves")


@pytest.mark.parametrize(
    "export",
    [
        roboflow,
        roboflow_coco,
        roboflow_voc,
        cvat_darknet,
        cvat_yaml,
        pascal_voc,
        coco,
        other_letter_case,
    ],
)
def test_exports_open_from_their_folder(tmp_path, export):
    export(folder := tmp_path / "影像")
    dataset = open_dataset(folder)
    assert errors_of(dataset) == []
    assert (dataset.names, stems_by_split(dataset), objects_of(dataset)) == (NAMES, HALVES, LABELS)


def test_a_roboflow_yaml_opens_from_any_folder(tmp_path):
    roboflow(tmp_path / "far/away")
    assert stems_by_split(open_dataset("far/away/data.yaml")) == HALVES


@pytest.mark.parametrize("kind", ["yolo", "coco"])
def test_label_studio(tmp_path, kind):
    write_dataset(tmp_path, LABELS, kind)
    write(
        tmp_path / "notes.json", json.dumps({"categories": [{"id": 0, "name": "car"}], "info": {}})
    )
    if kind == "coco":
        write(tmp_path / "labels.json", coco_text(LABELS, prefix="/data/upload/1/"))
    dataset = open_dataset(tmp_path)
    assert (dataset.problems, objects_of(dataset)) == ([], LABELS)


def test_two_formats_need_a_choice(tmp_path):
    write_dataset(tmp_path, LABELS, "yolo")
    write_dataset(tmp_path, LABELS, "voc")
    with pytest.raises(UsageError, match="--format voc or --format yolo"):
        open_dataset(tmp_path)
    assert open_dataset(tmp_path, format="voc").format == "voc"


def test_a_list_may_name_an_image_that_the_coco_file_lacks(tmp_path):
    folder = write_dataset(tmp_path / "set", scenes(2), "coco")
    paint(folder / "images/empty.png")
    write(folder / "train.txt", "images/scene0.png\nimages/empty.png")
    write(folder / "val.txt", "images/scene1.png")
    assert objects_of(open_dataset(folder)) == scenes(2)
