import pytest

import kcfs
from kcfs.checkpoint.weights import load_checkpoint
from tests.runs import results_of, rows_of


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


def test_the_run_folder_is_yolov5s(fitted):
    expected = """
        weights/last.pt weights/best.pt opt.yaml hyp.yaml results.png labels.jpg train_batch2.jpg
        confusion_matrix.png PR_curve.png F1_curve.png P_curve.png R_curve.png
        val_batch0_labels.jpg val_batch0_pred.jpg
    """
    assert [name for name in expected.split() if not (fitted.run.folder / name).is_file()] == []
    rows = results_of(fitted.run)
    assert [row["epoch"] for row in rows] == list(range(25))
    assert rows[-1]["train/box_loss"] < rows[0]["train/box_loss"] / 2
    assert rows[-1]["metrics/mAP_0.5"] == pytest.approx(fitted.run.metrics["map50"], abs=1e-4)
