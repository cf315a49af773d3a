import os
import signal
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest

import kcfs
from kcfs.checkpoint.weights import load_checkpoint
from tests.helpers import paint
from tests.scenery import UTM, painted, read_layer, write_raster
from tests.studies.test_ablate import rows_of

RUN = Path("runs/detect/exp")
DETECT = ("detect", "--weights", "any.pt", "--source")


def film(fps, frames=3):
    writer = cv2.VideoWriter("a.avi", cv2.VideoWriter.fourcc(*"MJPG"), fps, (128, 64))
    for frame in np.random.default_rng(0).integers(0, 120, (frames, 64, 128, 3), np.uint8):
        writer.write(frame)
    writer.release()
    return "a.avi"


@contextmanager
def room_for(size):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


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


@pytest.mark.parametrize(("fps", "stride"), [(89.903, 1), (239.761, 1), (1, 5000)])
def test_a_video_is_written_at_any_rate(oracle, cli, fps, stride):
    cli(*DETECT, film(fps), "--vid-stride", stride, "--scale", 1)
    saved = cv2.VideoCapture(str(RUN / "a.mp4"))
    assert saved.get(cv2.CAP_PROP_FPS) == pytest.approx(fps / stride, rel=2e-4, abs=0.002)
    assert saved.get(cv2.CAP_PROP_FRAME_COUNT) == -(-3 // stride)


@pytest.mark.parametrize("output", ["a.mp4", "a.png"])
def test_a_full_disk_leaves_no_broken_output_and_resumes(oracle, cli, output):
    source = film(10, frames=20) if output == "a.mp4" else paint(Path("a.png"))
    with room_for(10_000):
        assert f"{output}: could not be written" in cli(*DETECT, source, "--scale", 1, status=2).err
    assert not list(RUN.glob(f"*{Path(output).suffix}"))
    cli("detect", "--resume")
    assert cv2.VideoCapture(str(RUN / output)).read()[0]


def test_a_video_that_is_cut_short_keeps_the_frames_that_were_read(oracle, cli):
    source = film(10, frames=20)
    os.truncate(source, Path(source).stat().st_size // 2)
    assert "partly read a.avi" in cli(*DETECT, source, "--scale", 1, status=1).err
    assert cv2.VideoCapture(str(RUN / "a.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == len(oracle.views)
    film(10, frames=20)
    cli("detect", "--resume")
    assert cv2.VideoCapture(str(RUN / "a.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 20


def test_an_open_table_or_layer_gets_a_spare(oracle, cli, in_use):
    write_raster(Path("a.tif"), painted([(0, 5, 5, 50, 50)], (640, 64)), **UTM)
    in_use |= {"predictions.csv", "a.gpkg"}
    assert "predictions.new1.csv" in cli(*DETECT, "a.tif", "--save-csv").err
    assert len(rows_of(RUN / "predictions.new1.csv")) == 1
    assert len(read_layer(RUN / "a.new1.gpkg")[1]) == 1
    in_use.clear()
    cli(*DETECT, "a.tif", "--nosave", "--exist-ok")
    assert [path.name for path in RUN.glob("[!.]*")] == ["a.gpkg"]


def test_open_results_do_not_end_a_training(quick, in_use):
    in_use.add("results.csv")
    run = kcfs.train(**quick)
    assert len(rows_of(run.folder / "results.new1.csv")) == 2
    assert not load_checkpoint(run.folder / "weights/last.pt").training


def test_the_checkpoint_comes_before_the_results(quick, monkeypatch):
    def fail(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("kcfs.training.records.write_results", fail)
    with pytest.raises(KeyboardInterrupt):
        kcfs.train(**quick)
    saved = load_checkpoint("runs/train/exp/weights/last.pt")
    assert len(saved.training["position"]["history"]) == 1
