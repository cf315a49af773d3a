"""Small datasets in real formats, written without the code under test."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

from kcfs.data.dataset import Dataset
from kcfs.data.sample import Sample
from kcfs.inference.detections import Detections
from kcfs.structures.instances import Instances

ROOT = Path(__file__).parents[1]
NAMES = ["car", "storage tank"]
SIZE = (200, 120)
TINY_GRAPH = {
    "nc": 2,
    "anchors": 2,
    "backbone": [
        [-1, 1, "Conv", [8, 3, 2]],
        [-1, 1, "Conv", [16, 3, 2]],
        [-1, 1, "Conv", [16, 3, 2]],
    ],
    "head": [[-1, 1, "Conv", [16, 3, 2]], [[2, 3], 1, "Detect", ["nc", "anchors"]]],
}


def shared(name):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"the outside data {name} is not in ../shared")
    return path


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str) else yaml.safe_dump(content)
    path.write_bytes(text.encode())
    return path


def paint(path, objects=(), size=SIZE, seed=None):
    """A noisy image in which class 0 is red and class 1 is blue. Each path gets its own noise."""
    rng = np.random.default_rng(list("/".join(path.parts[-3:]).encode()) if seed is None else seed)
    pixels = rng.integers(60, 100, (size[1], size[0], 3), np.uint8)
    for category, left, top, right, bottom in objects:
        pixels[top:bottom, left:right] = [(240, 40, 40), (40, 40, 240)][category]
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def scenes(count, seed=0):
    """Stems with their (class, left, top, right, bottom) objects, which never overlap."""
    rng = np.random.default_rng(seed)
    found = {}
    for number in range(count):
        corners = rng.integers([5, 5], [40, 60], (2, 2)) + np.array([[0, 0], [100, 0]])
        boxes = np.hstack([corners, corners + rng.integers(28, 55, (2, 2))]).tolist()
        found[f"scene{number}"] = [((number + row) % 2, *box) for row, box in enumerate(boxes)]
    return found


def yolo_text(objects, size=SIZE):
    w, h = size
    return "".join(
        f"{c} {(x1 + x2) / 2 / w} {(y1 + y2) / 2 / h} {(x2 - x1) / w} {(y2 - y1) / h}\n"
        for c, x1, y1, x2, y2 in objects
    )


def dota_text(objects):
    return "".join(
        f"{x1} {y1} {x2} {y1} {x2} {y2} {x1} {y2} {NAMES[c].replace(' ', '-')} 0\n"
        for c, x1, y1, x2, y2 in objects
    )


def voc_text(objects, size=SIZE):
    rows = "".join(
        f"<object><name>{NAMES[c]}</name><difficult>0</difficult><bndbox><xmin>{x1}</xmin>"
        f"<ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n"
        for c, x1, y1, x2, y2 in objects
    )
    stated = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>\n{stated}\n{rows}</annotation>\n"


def coco_text(labels, prefix=""):
    rows = [(image, *row) for image, objects in enumerate(labels.values()) for row in objects]
    content = {
        "images": [
            {
                "id": 100 + image,
                "file_name": f"{prefix}{stem}.png",
                "width": SIZE[0],
                "height": SIZE[1],
            }
            for image, stem in enumerate(labels)
        ],
        "categories": [{"id": 7, "name": NAMES[1]}, {"id": 3, "name": NAMES[0]}],
        "annotations": [
            {
                "id": n + 1,
                "image_id": 100 + image,
                "category_id": (3, 7)[c],
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "area": (x2 - x1) * (y2 - y1),
                "iscrowd": 0,
            }
            for n, (image, c, x1, y1, x2, y2) in enumerate(rows)
        ],
    }
    return json.dumps(content)


def write_dataset(folder, labels, kind="yolo"):
    for stem, objects in labels.items():
        paint(folder / "images" / f"{stem}.png", objects, seed=list(stem.encode()))
        if kind == "yolo":
            write(folder / "labels" / f"{stem}.txt", yolo_text(objects))
        elif kind == "voc":
            write(folder / "Annotations" / f"{stem}.xml", voc_text(objects))
        elif kind == "dota":
            write(folder / "labelTxt" / f"{stem}.txt", dota_text(objects))
    if kind == "yolo":
        write(folder / "classes.txt", "\n".join(NAMES))
    elif kind == "coco":
        write(folder / "labels.json", coco_text(labels))
    return folder


def objects_of(dataset):
    """In the form that `scenes` gives."""
    return {
        sample.path.stem: [
            (int(c), *box.round(4).tolist())
            for c, box in zip(sample.instances.classes, sample.instances.xyxy, strict=True)
        ]
        for sample in dataset.samples
    }


def errors_of(dataset):
    return [str(problem) for problem in dataset.problems if problem.error]


def make_sample(boxes, classes, difficult=None, name="a.png", signature=0):
    flags = {} if difficult is None else {"difficult": np.array(difficult, bool)}
    boxes, classes = np.array(boxes, float).reshape(-1, 4), np.array(classes, np.int64)
    return Sample(
        name, Path(name), 5000, 5000, signature, Instances.labels(boxes, classes, **flags)
    )


def make_detections(boxes, scores, classes, names=NAMES):
    boxes, classes = np.array(boxes, float).reshape(-1, 4), np.array(classes, np.int64)
    return Detections(
        Instances(boxes, classes, np.array(scores, float)).sorted(), names, (5000, 5000)
    )


def box_iou(a, b):
    width, height = (max(min(a[i + 2], b[i + 2]) - max(a[i], b[i]), 0) for i in (0, 1))
    overlap = width * height
    return overlap / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - overlap)


def stems_by_split(dataset):
    return {
        split: [sample.path.stem for sample in samples] for split, samples in dataset.splits.items()
    }


def write_named(folder, names):
    """DOTA labels, in which red objects bear the first name and blue ones the second."""
    write_dataset(folder, scenes(4), "dota")
    for path in folder.glob("labelTxt/*"):
        write(path, path.read_text().replace("car", names[0]).replace("storage-tank", names[1]))
    return folder


def dataset_of(*samples):
    return Dataset(Path(), Path(), "yolo", NAMES[::-1], {"val": list(samples)}, (), [])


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


def peak_mib(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()
