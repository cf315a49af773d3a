"""Reading an official YOLOv5 checkpoint, which pickles whole model objects."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from kcfs.nn.spec import GRAPH_KEYS
from kcfs.support.errors import InputError


class _Placeholder:
    """Stands in for every class and function that the file names. It only holds attributes."""

    def __init__(self, *_arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        if isinstance(state, dict):
            vars(self).update(state)


def read_yolov5(path: Path) -> tuple[dict[str, Any], list[str], dict[str, Tensor]]:
    """Returns the graph, class names and state dict of a YOLOv5 file, running none of its code."""
    unsafe_names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    with torch.serialization.safe_globals([(_Placeholder, name) for name in unsafe_names]):
        content = torch.load(path, map_location="cpu", weights_only=True)
    try:
        model = content.get("ema") or content["model"]
        graph = {key: model.yaml[key] for key in GRAPH_KEYS if key in model.yaml}
        names = [str(model.names[index]) for index in range(graph["nc"])]
        return graph, names, dict(_named_tensors(model, ""))
    except (AttributeError, LookupError, RecursionError, TypeError) as error:
        raise InputError(path, "this is not a checkpoint of kcfs or YOLOv5.") from error


def _named_tensors(module: Any, prefix: str) -> Iterator[tuple[str, Tensor]]:
    """Yields the state dict's entries of an unpickled module, with floats in 32 bits."""
    for name, tensor in {**module._parameters, **module._buffers}.items():
        if tensor is not None and name != "anchor_grid":  # v5.0's copy of the anchors, in pixels
            yield prefix + name, tensor.detach().float() if tensor.is_floating_point() else tensor
    for name, child in module._modules.items():
        yield from _named_tensors(child, f"{prefix}{name}.")
