"""Short names for all that shapes a run, so that none is reused for another."""

import hashlib
import inspect
import json
from dataclasses import asdict
from types import FunctionType

from torch import nn

from kcfs.datasets.sample import Dataset
from kcfs.support.options import Options

# The dataset and the recipe count by their content.
_WITHOUT_EFFECT = ("data", "data_root", "labels", "hyp", "device", "workers", "cache", "noplots")


def digest(content: object) -> str:
    text = json.dumps(content, sort_keys=True, default=lambda array: array.tolist())
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def options_digest(options: Options) -> str:
    return digest({key: one for key, one in asdict(options).items() if key not in _WITHOUT_EFFECT})


def data_digest(dataset: Dataset) -> str:
    splits = {
        split: [
            digest([one.signature, one.shapes.round(2), one.classes, one.difficult, one.crowd])
            for one in samples
        ]
        for split, samples in dataset.splits.items()
    }
    return digest([dataset.names, splits])


def code_digest(network: nn.Module) -> str:
    """Of the methods of its blocks, apart from those of PyTorch and timm."""
    kinds = {kind for block in network.modules() for kind in type(block).__mro__}
    sources = [
        _source(method)
        for kind in kinds
        if not kind.__module__.startswith(("torch.", "timm."))
        for method in vars(kind).values()
        if isinstance(method, FunctionType)
    ]
    return digest(sorted(sources))


def _source(method: FunctionType) -> str:
    try:
        return inspect.getsource(method)
    except OSError:  # typed at a prompt
        code = method.__code__
        return repr([code.co_code, code.co_names, code.co_consts, method.__defaults__])
