"""Datasets as they are published and exported."""

import json
import shutil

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
    shared,
    voc_text,
    write,
    write_dataset,
    yolo_text,
)

LABELS = scenes(4)
HALVES = {"train": ["scene0", "scene1"], "val": ["scene2", "scene3"]}


def stems(dataset):
    return {
        split: [sample.path.stem for sample in samples] for split, samples in dataset.splits.items()
    }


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
    assert (dataset.names, stems(dataset), objects_of(dataset)) == (NAMES, HALVES, LABELS)


def test_a_roboflow_yaml_opens_from_any_folder(tmp_path):
    roboflow(tmp_path / "far/away")
    assert stems(open_dataset("far/away/data.yaml")) == HALVES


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


def test_labels_beside_a_linked_image_folder(tmp_path):
    folder = write_dataset(tmp_path / "set", LABELS)
    (folder / "images").rename(tmp_path / "elsewhere")
    (folder / "images").symlink_to(tmp_path / "elsewhere")
    assert objects_of(open_dataset(folder)) == LABELS
    assert (
        objects_of(open_dataset(write(folder / "a.yaml", {"train": "images", "names": NAMES})))
        == LABELS
    )


def test_two_formats_need_a_choice(tmp_path):
    write_dataset(tmp_path, LABELS, "yolo")
    write_dataset(tmp_path, LABELS, "voc")
    with pytest.raises(UsageError, match="--format voc or --format yolo"):
        open_dataset(tmp_path)
    assert open_dataset(tmp_path, format="voc").format == "voc"


def test_one_label_file_for_two_images_names_all_three(tmp_path):
    paint(write_dataset(tmp_path, LABELS) / "images/scene1.jpg")
    (error,) = errors_of(open_dataset(tmp_path))
    assert all(name in error for name in ("scene1.txt", "scene1.jpg", "scene1.png"))


def test_an_image_without_labels_is_background_and_orphans_are_reported(tmp_path):
    (write_dataset(tmp_path, LABELS) / "labels/scene1.txt").rename(tmp_path / "labels/other.txt")
    dataset = open_dataset(tmp_path)
    assert objects_of(dataset) == LABELS | {"scene1": []}
    assert "other.txt: no image has this name" in str(dataset.problems[0])


def test_a_yaml_is_never_run(tmp_path):
    write_dataset(tmp_path, LABELS)
    write(tmp_path / "a.yaml", {"train": "images", "names": NAMES, "download": "touch ran"})
    assert objects_of(open_dataset("a.yaml")) == LABELS
    with pytest.raises(UsageError, match="not valid YAML"):
        open_dataset(write(tmp_path / "a.yaml", "names: !!python/object/apply:os.mkdir [ran]"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("train: [images", "line 1: not valid YAML"),
        ("train: images\nvall: images", "Did you mean 'val'"),
        ("train: images\nval: gone", "gone, which does not exist"),
        ("train: images\nnc: 3\nnames: [a, b]", "'nc' is 3"),
        ("train: images\nnames: {1: a, 2: b}", "count from 0"),
        ("train: images\nnames: [a, a]", "two classes"),
        ("train: images\nnames: [yes, no]", "quotes"),
        ("train: " + "[" * 5000, "limit of 32 levels"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
            "aliases",
        ),
        ("train: &a [*a]", "aliases"),
    ],
    ids=range(10),
)
def test_a_bad_yaml_is_explained(tmp_path, text, cause):
    with pytest.raises(UsageError, match=cause):
        open_dataset(write(write_dataset(tmp_path, LABELS) / "a.yaml", text))


@pytest.mark.parametrize("name", ["rsod.yaml", "ucas-aod.yaml", "ucas-aod-car.yaml"])
def test_a_missing_dataset_says_where_to_get_it_and_put_it(name):
    with pytest.raises(UsageError, match=r"not at .*datasets.*Get it from https.*--data-root"):
        open_dataset(name)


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


@pytest.mark.parametrize("target", ["yolo", "coco"])
@pytest.mark.parametrize("kind", ["yolo", "voc", "coco", "dota"])
def test_a_converted_copy_reads_back_the_same(cli, tmp_path, kind, target):
    original = open_dataset(write_dataset(tmp_path / "set", scenes(10) | {"empty": []}, kind))
    cli("dataset", "--data", "set", "--to", target, "--out", "copy")
    shutil.rmtree(tmp_path / "set")
    copy = open_dataset("copy")
    assert (copy.format, copy.names, copy.problems) == (target, original.names, [])
    assert objects_of(copy) == objects_of(original)
    assert {split: set(found) for split, found in stems(copy).items()} == {
        split: set(found) for split, found in stems(original).items()
    }
    assert (
        "not empty"
        in cli("dataset", "--data", "copy", "--to", target, "--out", "copy", status=2).err
    )


def test_every_problem_is_listed_in_one_pass(cli, tmp_path):
    write_dataset(tmp_path, LABELS)
    write(tmp_path / "labels/scene0.txt", "0 1 2\n9 0.5 0.5 0.1 0.1\n")
    write(tmp_path / "labels/scene1.txt", "0 0.5 0.5 0.1 0.1\n0 0.5 x 0.1 0.1\n")
    write(tmp_path / "images/scene2.png", "")
    problems = json.loads(cli("dataset", "--data", ".", "--json", status=1).out)["problems"]
    found = [(problem["file"].rpartition("scene")[2], problem["line"]) for problem in problems]
    assert found == [("0.txt", 1), ("0.txt", 2), ("1.txt", 2), ("2.png", None)]
    assert "Errors: 4" in cli("dataset", "--data", ".", status=1).out
    assert (tmp_path / "runs/dataset/exp/samples.jpg").exists()
    assert "Errors: 4. Warnings: 0" in cli("dataset", "--data", ".", status=1).out


def test_a_list_may_name_an_image_that_the_coco_file_lacks(tmp_path):
    folder = write_dataset(tmp_path / "set", scenes(2), "coco")
    paint(folder / "images/empty.png")
    write(folder / "train.txt", "images/scene0.png\nimages/empty.png")
    write(folder / "val.txt", "images/scene1.png")
    assert objects_of(open_dataset(folder)) == scenes(2)


def test_a_yaml_may_have_a_name_and_lie_beside_a_folder_called_data(tmp_path):
    write_dataset(tmp_path / "mine/data", scenes(3))
    path = write(tmp_path / "mine/a.yaml", {"name": "harbour", "path": "data", "names": NAMES})
    assert objects_of(open_dataset(path)) == scenes(3)
