import kcfs
from kcfs.checkpoint.metadata import SHIPPED_WEIGHTS
from kcfs.checkpoint.weights import load_checkpoint
from tests.helpers import box_iou, paint, shared, write


def test_without_weights_the_shipped_model_is_used_and_named(cli, tmp_path):
    write(tmp_path / "runs/train/mine/weights/best.pt", "")
    printed = cli("detect", "--source", paint(tmp_path / "a.png")).out
    assert "shipped NWPU" in printed
    assert "mine" in printed


def test_it_is_small_and_found_by_name_from_anywhere():
    assert SHIPPED_WEIGHTS.stat().st_size < 16 << 20
    checkpoint = load_checkpoint("weights/kcfs-nwpu.pt")
    assert (checkpoint.options["data_root"], len(checkpoint.history["splits"]["train"])) == (
        None,
        560,
    )


def test_it_finds_the_airplanes_of_a_real_val_image():
    folder = shared("data/NWPU VHR-10 dataset")
    rows = (folder / "ground truth/021.txt").read_text().translate(str.maketrans("(),", "   "))
    labels = [list(map(int, row.split())) for row in rows.splitlines() if row.strip()]
    airplanes = [label[:4] for label in labels if label[4] == 1]
    [found] = kcfs.load()(folder / "positive image set/021.jpg", classes="airplane")
    assert len(airplanes) == 14
    assert len(found) <= 16
    assert all(max(box_iou(box, label) for box in found.boxes) > 0.5 for label in airplanes)
