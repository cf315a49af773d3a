import errno
import os

import pytest
import torch

import kcfs
from kcfs.checkpoint.weights import load_checkpoint, save_checkpoint
from tests.helpers import NAMES


class RunsCode:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def test_a_checkpoint_is_plain_data(fitted):
    content = torch.load(fitted.weights, weights_only=True)
    assert (content["kcfs_format"], content["names"], content["scaling"]["imgsz"]) == (3, NAMES, 96)


@pytest.mark.parametrize("call", [(os.mkdir, "ran"), (exec, "open('ran', 'w')")])
def test_code_in_a_checkpoint_is_never_run(tmp_path, call):
    torch.save({"model": RunsCode(*call)}, "bad.pt")
    with pytest.raises(kcfs.UsageError, match="not a checkpoint"):
        kcfs.load("bad.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("damage", ["cut", "flipped", "empty"])
def test_a_damaged_checkpoint_is_a_clear_error(fitted, tmp_path, damage):
    content = bytearray(fitted.weights.read_bytes())
    middle = len(content) // 2
    content[middle : middle + 1000] = b"\x55" * 1000
    (tmp_path / "a.pt").write_bytes(
        {"cut": content[:middle], "flipped": content, "empty": b""}[damage]
    )
    with pytest.raises(kcfs.UsageError, match=r"a\.pt: the file is damaged"):
        kcfs.load("a.pt")


@pytest.mark.parametrize(
    ("content", "cause"),
    [({"kcfs_format": 99}, "Upgrade"), ({"a": torch.ones(1)}, "not a checkpoint")],
)
def test_other_files_are_explained(content, cause):
    torch.save(content, "a.pt")
    with pytest.raises(kcfs.UsageError, match=cause):
        kcfs.load("a.pt")


def test_a_full_disk_leaves_the_last_good_file(fitted, tmp_path, monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    checkpoint = load_checkpoint(fitted.weights)
    (path := tmp_path / "last.pt").write_bytes(b"the last good file")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(kcfs.UsageError, match=r"No space left.*unchanged"):
        save_checkpoint(checkpoint, path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"the last good file"]
