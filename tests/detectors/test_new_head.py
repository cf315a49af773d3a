"""A new head needs its own package, one line in the registry and a YAML, and nothing else."""

import json
import os
import shutil
import subprocess
import sys

from tests.helpers import ROOT, TINY_GRAPH, write

DECODING = """
from array_api_compat import array_namespace
from kcfs.detectors.decoding import Decoder
from kcfs.structures.instances import Instances

def decode(table, min_score):
    rows, classes = array_namespace(table).nonzero(table[:, 4:] > min_score)
    return Instances(table[rows, :4], classes, table[rows, 4 + classes])

class CentreDecoder(Decoder):
    def predict(self, forward, pixels, min_score):
        return [decode(table, min_score) for table in forward(pixels)[0]]

DECODERS = {"Centres": CentreDecoder}
"""
DETECTOR = """
from dataclasses import dataclass
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy, l1_loss
from kcfs.detectors.base import Detector, LossSettings
from kcfs.detectors.centres.decoding import decode
from kcfs.nn.registry import register

@register
class Centres(nn.Conv2d):
    def __init__(self, in_channels, classes):
        super().__init__(in_channels, 4 + classes, 3, padding=1)

@dataclass(frozen=True, kw_only=True)
class CentreSettings(LossSettings):
    centre_gain: float = 5

class CentreDetector(Detector):
    loss_settings = CentreSettings

    def forward(self, images):
        maps = self.run(images).permute(0, 2, 3, 1).float()
        y, x = torch.meshgrid(*map(torch.arange, maps.shape[1:3]), indexing="ij")
        boxes = 8 * (torch.stack([x - 1, y - 1, x + 2, y + 2], 2) + maps[..., :4])
        return torch.cat([boxes, (maps[..., 4:] - 3).sigmoid()], 3).flatten(1, 2)

    def loss(self, batch, settings):
        table, labels = self(batch.images), batch.instances
        x, y = ((labels.boxes[:, :2] + labels.boxes[:, 2:]) // 16).long().T
        cells = y * (batch.images.shape[3] // 8) + x
        targets = torch.zeros_like(table[..., 4:])
        targets[labels.images, cells, labels.classes] = 1
        centre = binary_cross_entropy(table[..., 4:], targets) * settings.centre_gain
        box = l1_loss(table[labels.images, cells, :4], labels.boxes) * settings.box
        return {"centre": centre, "box": box}

    def predict(self, images, min_score):
        return [decode(table, min_score) for table in self(images)]

    def export_outputs(self, images):
        return {"output0": self(images)}

DETECTORS = {"Centres": CentreDetector}
"""
SCRIPT = """
import kcfs
from kcfs.cli import main
options = {"imgsz": 64, "epochs": 25, "noval": True, "noplots": True, "noamp": True}
run = kcfs.train(cfg="centres.yaml", data="set", hyp="mine.yaml", **options)
assert main(["export", "--weights", str(run.weights)]) == 0
kcfs.validate(weights=run.weights.with_suffix(".onnx"), noplots=True)
"""


def test_it_trains_scores_and_exports(quick, tmp_path):
    for folder in ("kcfs", "data"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    detectors = tmp_path / "kcfs/detectors"
    for name, text in {"__init__": "", "decoding": DECODING, "detector": DETECTOR}.items():
        write(detectors / f"centres/{name}.py", text)
    with (detectors / "__init__.py").open("a") as registry:
        registry.write('HEADS["Centres"] = "kcfs.detectors.centres"\n')
    write(tmp_path / "centres.yaml", TINY_GRAPH | {"head": [[-1, 1, "Centres", ["nc"]]]})
    write(tmp_path / "mine.yaml", "centre_gain: 20\nlr0: 0.02")

    subprocess.run([sys.executable, "-c", SCRIPT], check=True, env=os.environ | {"PYTHONPATH": "."})
    trained, exported = (
        json.loads((tmp_path / f"runs/{command}/exp/metrics.json").read_text())
        for command in ("train", "val")
    )
    assert "centre_gain: 20" in (tmp_path / "runs/train/exp/hyp.yaml").read_text()
    assert trained["map50"] > 0.5
    assert abs(exported["map50_95"] - trained["map50_95"]) < 0.01
