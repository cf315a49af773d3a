import yaml


def test_anchors_are_compared_and_saved(cli, quick, tmp_path):
    printed = cli("anchors", "--data", quick["data"]).out
    assert all(
        word in printed
        for word in ("K-means++", "K-means ", "COCO", "Mean IoU", "Best possible recall")
    )
    anchors = yaml.safe_load((tmp_path / "runs/anchors/exp/anchors.yaml").read_text())["anchors"]
    assert list(map(len, anchors)) == [6] * 4
    assert all(80 < side < 200 for level in anchors for side in level)  # 28 to 55 px, at 640 / 200
    assert (tmp_path / "runs/anchors/exp/anchors.png").exists()
