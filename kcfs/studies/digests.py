"""Hashes of everything that shapes a run, so that a changed study reuses no stale run."""

import hashlib
import json
from dataclasses import asdict
from typing import Any

from torch import nn

from kcfs.data.dataset import Dataset
from kcfs.data.sample import Sample
from kcfs.io.images import is_image, signature
from kcfs.io.scenes import Scene
from kcfs.nn.registry import MODULES
from kcfs.studies.package_code import package_code
from kcfs.studies.user_code import describe_user_code
from kcfs.support.options import Options

# The dataset and the recipe count by their content.
_WITHOUT_EFFECT = ("data", "data_root", "labels", "hyp", "device", "workers", "cache", "noplots")


def digest(content: object) -> str:
    """An 8-digit hex hash of JSON-like content, which may hold arrays."""
    text = json.dumps(content, sort_keys=True, default=lambda array: array.tolist())
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def options_digest(options: Options) -> str:
    """The digest of those options that can change a run's result."""
    return digest({key: one for key, one in asdict(options).items() if key not in _WITHOUT_EFFECT})


def data_digest(dataset: Dataset) -> str:
    """The digest of a dataset's class names, and of each split's images and labels."""
    splits = {name: list(map(_sample_digest, split)) for name, split in dataset.splits.items()}
    return digest([dataset.names, splits])


def _sample_digest(sample: Sample) -> str:
    instances = sample.instances
    labels = [instances.boxes.round(2), instances.classes, instances.difficult, instances.crowd]
    ground = None if sample.labelled_area is None else sample.labelled_area.normalize().wkb_hex
    # A part is known by its place, and a VRT by its text, so neither tells of new pixels.
    indirect = sample.region or sample.path.suffix.lower() == ".vrt"
    files = [sample.path, *Scene(sample.file).sources] if indirect else []
    pixels = [signature(file) for file in files if is_image(file)]
    return digest([sample.signature, pixels, labels, ground])


def code_digest(graph: dict[str, Any], network: nn.Module) -> str:
    """The digest of kcfs's code, and of the user's that a network runs."""
    factories = [MODULES.get(row[2]) for row in graph["backbone"] + graph["head"]]
    kinds = {type(block) for block in network.modules()}
    return digest([package_code(), describe_user_code([*filter(None, factories), *kinds])])
