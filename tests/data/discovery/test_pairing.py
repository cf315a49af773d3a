from kcfs.data.load import open_dataset
from tests.helpers import NAMES, errors_of, objects_of, paint, scenes, write, write_dataset

LABELS = scenes(4)


def test_labels_beside_a_linked_image_folder(tmp_path):
    folder = write_dataset(tmp_path / "set", LABELS)
    (folder / "images").rename(tmp_path / "elsewhere")
    (folder / "images").symlink_to(tmp_path / "elsewhere")
    assert objects_of(open_dataset(folder)) == LABELS
    assert (
        objects_of(open_dataset(write(folder / "a.yaml", {"train": "images", "names": NAMES})))
        == LABELS
    )


def test_one_label_file_for_two_images_names_all_three(tmp_path):
    paint(write_dataset(tmp_path, LABELS) / "images/scene1.jpg")
    (error,) = errors_of(open_dataset(tmp_path))
    assert all(name in error for name in ("scene1.txt", "scene1.jpg", "scene1.png"))


def test_an_image_without_labels_is_background_and_orphans_are_reported(tmp_path):
    (write_dataset(tmp_path, LABELS) / "labels/scene1.txt").rename(tmp_path / "labels/other.txt")
    dataset = open_dataset(tmp_path)
    assert objects_of(dataset) == LABELS | {"scene1": []}
    assert "other.txt: no image has this name" in str(dataset.problems[0])
