import json


def test_without_data_training_uses_the_demo_scenes(cli, quick, tmp_path):
    assert (
        "demo scenes"
        in cli("train", "--cfg", quick["cfg"], "--img", 64, "--epochs", 1, "--noplots").out
    )
    cli("val", "--weights", "runs/train/exp/weights/best.pt", "--task", "test", "--noplots")
    assert json.loads((tmp_path / "runs/val/exp/metrics.json").read_text())["images"] == 8
