"""Datasets, saved detections and exported models work where PyTorch is not installed."""

import json
import subprocess
import sys
import tomllib

import numpy as np
import pytest
import shapely
from PIL import Image

import kcfs
from tests.helpers import ROOT
from tests.scenery import UTM, read_layer, write_raster

STORED = ROOT / "tests/fixtures/format1"
EXPECTED = json.loads((STORED / "expected.json").read_text())
NOT_IN_LITE = {
    "scikit-learn": "sklearn",
    "scipy": "scipy",
    "timm": "timm",
    "torch": "torch",
    "torchvision": "torchvision",
}


def run_without_torch(code):
    """None in `sys.modules` makes a package look absent."""
    hide = f"import sys; sys.modules |= dict.fromkeys({[*NOT_IN_LITE.values(), 'pycocotools']})"
    script = f"{hide}\nimport kcfs\nfrom kcfs.cli import main\n{code}"
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


def commands_without_torch(*commands):
    calls = (f"assert main({list(map(str, command))}) == 0" for command in commands)
    result = run_without_torch("\n".join(calls))
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("export", ["upright.onnx", "upright_openvino_model", "oriented.onnx"])
def test_an_export_maps_a_scene_as_its_checkpoint_does(export, tmp_path):
    photos = [np.array(Image.open(path)) for path in sorted((STORED / "photos/images").iterdir())]
    ground = np.full_like(photos[0], np.median(photos[0], axis=(0, 1)))
    # In a crowd, an oriented export and its checkpoint take their further proposals differently.
    spaced = [part for photo in photos for part in (photo, *[ground] * 12)]
    scene = write_raster(tmp_path / "a.tif", np.hstack(spaced), **UTM)
    checkpoint = STORED / f"{export[:8].rstrip('._')}.pt"
    [wanted] = kcfs.load(checkpoint, noamp=True)(scene)
    wanted.save("wanted.gpkg")
    assert wanted.tiling.windows > 1
    assert len(wanted) > 10

    commands_without_torch(["detect", "--weights", STORED / export, "--source", scene, "--noamp"])
    (_, ours, our_fields), (_, theirs, their_fields) = map(
        read_layer, ["runs/detect/exp/a.gpkg", "wanted.gpkg"]
    )
    assert len(ours) == len(theirs)
    nearest = shapely.hausdorff_distance(ours[:, None], theirs).argmin(axis=1)
    assert shapely.hausdorff_distance(ours, theirs[nearest]).max() < 0.01
    assert our_fields["class"].tolist() == their_fields["class"][nearest].tolist()
    assert our_fields["score"] == pytest.approx(their_fields["score"][nearest], abs=1e-4)


@pytest.mark.parametrize("export", ["upright.onnx", "oriented.onnx"])
def test_a_dataset_is_checked_and_scored(export, tmp_path):
    data = ["--data", STORED / "photos"]
    commands_without_torch(
        ["dataset", *data],
        ["val", "--weights", STORED / export, *data],
        ["val", "--weights", STORED / export, *data, "--task", "train", "--augment", "--noplots"],
        ["detect", "--weights", STORED / export, "--source", STORED / "photos", "--save-conf"],
        ["val", "--predictions", "runs/detect/exp", *data, "--name", "saved", "--noplots"],
    )
    scored, saved = (
        json.loads((tmp_path / "runs/val" / name / "metrics.json").read_text())
        for name in ("exp", "saved")
    )
    assert scored["map50"] == pytest.approx(EXPECTED[export]["map50"], abs=0.005)
    assert (saved["images"], saved["oriented"]) == (10, export == "oriented.onnx")
    assert saved["map50"] > 0.3


def test_what_needs_torch_says_so():
    result = run_without_torch(
        f"print(len(kcfs.load({str(STORED / 'upright.onnx')!r})({str(STORED / 'photos')!r})))\n"
        f"print(main(['train']), main(['detect', '--source', {str(STORED / 'photos')!r}]))\n"
        "kcfs.train()"
    )
    assert result.stdout.split()[0] == "10"
    assert result.stdout.split()[-2:] == ["2", "2"]
    assert result.stderr.count("needs PyTorch, which is not installed") == 3


def test_the_small_install_lacks_only_what_training_needs():
    full, lite = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT, ROOT / "lite")
    )
    lacking = set(full["dependencies"]) - set(lite["dependencies"])
    assert {entry.partition(">")[0] for entry in lacking} == NOT_IN_LITE.keys()
    assert set(lite["dependencies"]) <= {
        *full["dependencies"],
        *full["optional-dependencies"]["export"],
    }
