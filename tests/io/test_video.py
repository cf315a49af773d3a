import os
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.helpers import write
from tests.runs import RUN
from tests.scenery import film, painted

DETECT = ("detect", "--weights", "any.pt", "--source")


@pytest.mark.parametrize(("fps", "stride"), [(89.903, 1), (239.761, 1), (1, 5000)])
def test_a_video_is_written_at_any_rate(oracle, cli, fps, stride):
    cli(*DETECT, film(fps), "--vid-stride", stride, "--scale", 1)
    saved = cv2.VideoCapture(str(RUN / "a.mp4"))
    assert saved.get(cv2.CAP_PROP_FPS) == pytest.approx(fps / stride, rel=2e-4, abs=0.002)
    assert saved.get(cv2.CAP_PROP_FRAME_COUNT) == -(-3 // stride)


def test_a_video_that_is_cut_short_keeps_the_frames_that_were_read(oracle, cli):
    source = film(10, frames=20)
    os.truncate(source, Path(source).stat().st_size // 2)
    assert "partly read a.avi" in cli(*DETECT, source, "--scale", 1, status=1).err
    assert cv2.VideoCapture(str(RUN / "a.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == len(oracle.tiles)
    film(10, frames=20)
    cli("detect", "--resume")
    assert cv2.VideoCapture(str(RUN / "a.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 20


def test_a_video_gives_a_video_and_labels_for_each_frame(oracle, cli, tmp_path):
    writer = cv2.VideoWriter("flight.avi", cv2.VideoWriter.fourcc(*"MJPG"), 10, (640, 320))
    for frame in range(6):
        writer.write(
            painted([(0, 64 * frame, 64, 64 * frame + 64, 128)], (640, 320))[..., ::-1].copy()
        )
    writer.release()
    write(tmp_path / "broken.mp4", "no video")
    printed = cli(
        "detect", "--weights", "any.pt", "--source", ".", "--save-txt", "--vid-stride", 2, status=1
    )
    assert "broken.mp4: this is not a video" in printed.err
    for frame in (1, 3, 5):
        row = np.loadtxt(f"{RUN}/labels/flight_{frame}.txt")
        assert row == pytest.approx([0, frame / 10 - 0.05, 0.3, 0.1, 0.2], abs=0.01)
    saved = cv2.VideoCapture(f"{RUN}/flight.mp4")
    assert (saved.get(cv2.CAP_PROP_FRAME_COUNT), saved.get(cv2.CAP_PROP_FPS)) == (3, 5)
