from kcfs.data.load import open_dataset
from tests.helpers import errors_of, paint, shared, write
from tests.polygons import best_ious, quad


def hrsc_text(angle):
    values = {"cx": 60, "cy": 60, "w": 50, "h": 10, "ang": angle}
    tags = "".join(f"<mbox_{key}>{value}</mbox_{key}>" for key, value in values.items())
    return f"<HRSC_Image>\n<HRSC_Object>{tags}</HRSC_Object></HRSC_Image>"


def test_hrsc_is_read_as_published():
    dataset = open_dataset(shared("data/hrsc-sample"))
    [sample] = dataset.samples
    assert (dataset.format, dataset.names) == ("hrsc", ["ship"])
    assert sample.instances.xyxy.tolist() == [[318, 39, 766, 759]]
    assert (
        best_ious([quad(522.6854, 396.3961, 777.237, 189.8481, 1.078961)], sample.instances.boxes)[
            0
        ]
        > 0.9999
    )


def test_hrsc_lists_pick_one_of_its_copies_and_degrees_are_refused(tmp_path):
    for stem, split in enumerate(("train", "val", "test")):
        write(tmp_path / f"ImageSets/{split}.txt", f"{stem}\n")
        for part in ("FullDataSet", "Train"):
            paint(tmp_path / part / f"AllImages/{stem}.bmp", seed=stem)
            write(tmp_path / part / f"Annotations/{stem}.xml", hrsc_text(45 if stem == 2 else 0.5))
    dataset = open_dataset("hrsc2016.yaml", data_root=tmp_path)
    assert [one.id for one in dataset.splits["val"]] == ["FullDataSet/AllImages/1.bmp"]
    [error] = errors_of(dataset)
    assert "2.xml" in error
    assert "degrees" in error
