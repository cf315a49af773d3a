"""Which YAML in a folder is the dataset's, and what its keys say."""

import pytest

from kcfs import UsageError
from kcfs.data.discovery.config import read_dataset_config
from tests.helpers import NAMES, write

STRAYS = {
    "namespace": b"namespace: survey\nfilenames: [a]\n",
    "comment": b"# names of the pilots\nlr0: 0.01\n",
    "nested": b"crew:\n  names: [Ann, Bo]\n",
    "other names": b"project: harbour\nnames: [Ann, Bo]\n",
    "sections": b"train:\n  epochs: 3\nval:\n  every: 1\n",
    "list": b"- names: [a]\n",
    "broken": b"namespace: [{{ names }}\n",
    "documents": b"namespace: a\n---\nnamespace: b\n",
    "latin-1": b"pilot: Ren\xe9\n",
    "huge": b"log: " + b"names " * 300_000,
}


@pytest.mark.parametrize("stray", STRAYS)
def test_a_stray_yaml_is_passed_over(tmp_path, stray):
    (tmp_path / "other.yaml").write_bytes(STRAYS[stray])
    assert read_dataset_config(tmp_path).origin == tmp_path
    write(tmp_path / "harbour.yaml", {"names": NAMES})
    assert read_dataset_config(tmp_path).names == NAMES


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("data.yaml", b"[", "not valid YAML"),
        ("harbour.yaml", b"train: images\nnames: [a, b\n", "not valid YAML"),
        ("harbour.yaml", b"names: [caf\xe9]\n", "UTF-8"),
        ("harbour.yaml", "names: [a]\n".encode("utf-16"), "UTF-8"),
        ("harbour.yaml", b"train:\n" + b"- a.png\n" * 200_000, "over the limit"),
        ("data.yaml", b"class_map: [a, b]", "must map old names"),
        ("data.yaml", b"class_map: {a: no}", "in quotes"),
        ("data.yaml", b"aoi: [a, b]", "one layer"),
    ],
    ids=range(8),
)
def test_a_broken_dataset_yaml_is_reported(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError, match=f"{name}.*{cause}"):
        read_dataset_config(tmp_path)


def test_splits_are_kept_without_names_and_under_two_keys(tmp_path):
    a, b, c = (write(tmp_path / name, "") for name in ("a.txt", "b.txt", "c.txt"))
    write(
        tmp_path / "data.yaml", {"training": "a.txt", "val": "b.txt", "valid": "c.txt", "nc": "2"}
    )
    assert read_dataset_config(tmp_path).splits == {"train": [a], "val": [b, c]}


def test_class_map_and_aoi(tmp_path):
    text = "class_map: {plane: airplane, tree: null, bush: '', 3: 0}\naoi: areas/done.gpkg"
    found = read_dataset_config(write(tmp_path / "data.yaml", text))
    assert found.class_map == {"plane": "airplane", "tree": "", "bush": "", "3": "0"}
    assert found.aoi == str(tmp_path / "areas/done.gpkg")
    assert read_dataset_config(write(tmp_path / "data.yaml", "aoi: all")).aoi == "all"
