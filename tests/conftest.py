import os
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from hypothesis import settings

import kcfs
from kcfs.checkpoint.metadata import Checkpoint
from kcfs.cli import main
from kcfs.io.preprocessing import Preprocessing, Scaling
from kcfs.structures.instances import Instances
from tests.gis import OBJECTS
from tests.helpers import NAMES, TINY_GRAPH, scenes, write, write_dataset
from tests.polygons import patches
from tests.scenery import UTM, Oracle, painted, write_raster

settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _scratch_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KCFS_CACHE", str(tmp_path / ".cache"))


@pytest.fixture
def cli(capsys):
    """Runs a command, checks its exit status, and gives what it printed."""

    def run(*arguments, status=0):
        result = main(list(map(str, arguments)))
        printed = capsys.readouterr()
        assert result == status, printed.out + printed.err
        return printed

    return run


@pytest.fixture(scope="session")
def fitted(tmp_path_factory):
    """KCFS-n after training on eight images, which are fewer than one batch."""
    folder, labels = tmp_path_factory.mktemp("fitted"), scenes(8)
    write_dataset(folder / "set", labels)
    data = write(folder / "set/data.yaml", {"train": "images", "val": "images", "names": NAMES})
    run = kcfs.train(
        cfg="kcfs-n.yaml", data=data, imgsz=96, epochs=25, device="cpu", project=folder, noval=True
    )
    return SimpleNamespace(
        run=run, weights=run.weights, labels=labels, data=data, images=folder / "set/images"
    )


@pytest.fixture
def oracle(monkeypatch):
    """Makes any --weights a model that finds painted objects exactly, at a scene's own scale."""
    backend = Oracle()
    backend.scaling = Scaling(scene_below=0.5)

    def open_backend(*_):
        preprocessing = Preprocessing(scaling=backend.scaling)
        return backend, Checkpoint(graph={}, names=NAMES, weights={}, preprocessing=preprocessing)

    monkeypatch.setattr("kcfs.inference.model.open_backend", open_backend)
    return backend


@pytest.fixture
def quick(tmp_path):
    """Options for a run of about a second."""
    return {
        "cfg": write(tmp_path / "tiny.yaml", TINY_GRAPH),
        "data": write_dataset(tmp_path / "set", scenes(10)),
        "imgsz": 64,
        "batch_size": 4,
        "epochs": 2,
        "device": "cpu",
        "noplots": True,
    }


@pytest.fixture
def gis_folder(tmp_path):
    return write_raster(tmp_path / "gis/scene.tif", painted(OBJECTS, (600, 300)), **UTM).parent


@pytest.fixture
def in_use(monkeypatch):
    """The names of files that cannot be replaced, as on Windows while a program has them open."""
    names, replace = set(), os.replace

    def refusing(source, target):
        if Path(target).name in names:
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", refusing)
    return names


@pytest.fixture
def turning_oracle(oracle):
    def find(tile):
        rows = torch.tensor([[*rbox, category] for category, rbox in patches(tile)]).reshape(-1, 6)
        return Instances(rows[:, :5], rows[:, 5].long(), torch.full((len(rows),), 0.8))

    oracle.oriented, oracle._find = True, find
