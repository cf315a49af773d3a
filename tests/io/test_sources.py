from pathlib import Path

from kcfs.io.sources import output_names
from tests.helpers import paint


def test_a_glob_does_not_read_earlier_results(oracle, cli, tmp_path):
    paint(tmp_path / "in/a.jpg")
    for _ in range(2):
        assert "1/1 " in cli("detect", "--weights", "any.pt", "--source", "**/*.jpg").out


def test_no_image_takes_the_name_of_a_videos_frame():
    names = output_names([Path("clip.mp4"), Path("clip_2.png")], ".")
    assert [name.stem for name in names] == ["clip", "clip_2.png"]
