from html.parser import HTMLParser

import kcfs
from tests.helpers import NAMES, paint, write, yolo_text


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name == "src"]

    def handle_data(self, data):
        self.text += data


def test_the_review_shows_each_kind_of_mistake_and_names_stay_text(tmp_path):
    name, stem = r'<script>"$\frac$', "a&amp;b"
    right, missed, mixed = (0, 10, 10, 40, 40), (0, 60, 10, 90, 40), (1, 110, 10, 140, 40)
    paint(tmp_path / f"set/images/{stem}.png")
    write(tmp_path / f"set/labels/{stem}.txt", yolo_text([right, missed, mixed]))
    write(tmp_path / "set/classes.txt", f"{name}\n{NAMES[1]}")
    rows = yolo_text([right, (0, *mixed[1:]), (0, 10, 70, 40, 100)]).splitlines()
    write(
        tmp_path / f"found/{stem}.txt",
        "".join(f"{row} {score}\n" for row, score in zip(rows, (0.6, 0.9, 0.8), strict=True)),
    )
    page = Page(kcfs.validate(predictions="found", data="set").folder / "review.html")
    assert "script" not in page.tags
    assert [source[:11] for source in page.sources] == ["data:image/"] * (3 + 1 + 2 + 2)
    for text in (
        f"{name}, not found",
        f"{name} 0.90, labelled storage tank",
        f"{name} 0.80, no label here",
        f"{stem}.png",
    ):
        assert text in page.text
