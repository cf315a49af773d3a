"""Class activation maps, by Grad-CAM (Selvaraju et al., 2017) or HiResCAM (Draelos, 2020)."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate

from kcfs.checkpoint.weights import load_detector
from kcfs.detectors.base import to_input
from kcfs.inference.detections import Detections
from kcfs.inference.model import Model
from kcfs.inference.tiling import Tile, plan_tiles
from kcfs.io.pixels import Pixels
from kcfs.nn.fuse import fuse_conv_bn
from kcfs.structures.boxes import shared_areas
from kcfs.support.errors import UsageError
from kcfs.visuals.drawing import draw_heat

Heat = NDArray[np.float32]


class Heatmaps:
    """Shows what raised the scores of the objects found, in one layer or in the head's inputs."""

    def __init__(self, model: Model, confidence: float, layer: int | None) -> None:
        detector = load_detector(model.checkpoint, model.path)
        if layer is not None and layer >= len(detector.model) - 1:
            raise UsageError(
                f"--heatmap-layer {layer}: its maps are layers 0 to {len(detector.model) - 2}."
            )
        self._detector = fuse_conv_bn(detector)
        self._predictor = model.predictor
        self._confidence = confidence
        self._detector.move_to(model.predictor.backend.device)
        self._maps: list[Tensor] = []
        if layer is None:
            self._detector.head.register_forward_pre_hook(self._watch_inputs)
        else:
            self._detector.model[layer].register_forward_hook(self._watch_output)

    def draw(self, found: Detections) -> Pixels:
        """The picture, at the size of `Detections.draw`, under its heat."""
        scene = found.scene()
        picture = scene.overview(found.preview_side)
        grid, _ = plan_tiles(scene, self._predictor.scaling, self._detector.stride)
        heat = np.zeros(picture.shape[:2], np.float32)
        shrinking = np.tile(np.divide(picture.shape[1::-1], scene.size), 2)
        boxes = found.boxes
        for index, window in enumerate(map(grid.window, range(len(grid)))):
            classes = np.unique(found.classes[shared_areas(boxes, np.array(window, float)) > 0])
            left, top, right, bottom = np.multiply(window, shrinking).round().astype(int)
            if len(classes) and (part := heat[top:bottom, left:right]).size:
                tile = Tile(scene, grid, index, self._detector.stride)
                for own in self._heat_of_classes(tile, classes.tolist()):
                    np.maximum(part, cv2.resize(own, part.shape[::-1]), out=part)
        return draw_heat(picture, heat)

    def _heat_of_classes(self, tile: Tile, classes: list[int]) -> Iterator[Heat]:
        """Each class's map peaks at its best score."""
        images = to_input(tile.padded[None], self._predictor.backend.device)
        [seen] = self._detector.predict(images, self._confidence)
        for scores in (seen.scores[seen.classes == index] for index in classes):
            if not len(scores):
                continue
            # Through the logit, as the slope of a score vanishes where the model is sure.
            target = scores.logit(1e-6).sum()
            slopes = torch.autograd.grad(
                target, self._maps, retain_graph=True, materialize_grads=True
            )
            heat = images.new_zeros(images.shape[2:])
            for level, slope in zip(self._maps, slopes, strict=True):
                evidence = _evidence(level.detach(), slope, self._detector.two_stage)
                heat += interpolate(evidence, images.shape[2:], mode="bilinear")[0, 0]
            heat = heat[tile.top :, tile.left :][: len(tile.pixels), : tile.pixels.shape[1]]
            yield (heat * scores.detach().max() / heat.max().clamp(min=1e-12)).cpu().numpy()

    def _watch_inputs(self, _head: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any]:
        return (self._watch(inputs[0]),)

    def _watch_output(self, _layer: nn.Module, _inputs: object, output: Any) -> Any:
        return self._watch(output)

    def _watch(self, maps: Tensor | list[Tensor]) -> Tensor | list[Tensor]:
        """Gradients start here, so that nothing earlier is kept for them."""
        several = isinstance(maps, list)
        self._maps = [
            level.detach().requires_grad_()
            for level in (maps if isinstance(maps, list) else [maps])
        ]
        return list(self._maps) if several else self._maps[0]


def _evidence(level: Tensor, slope: Tensor, in_place: bool) -> Tensor:
    """(1, 1, H, W). Most of a tile is background, which so sets the zero."""
    if in_place:  # a channel counts differently in each part of a region, so slopes stay apart
        shares = ((level - level.mean(dim=(2, 3), keepdim=True)) * slope).sum(1, keepdim=True)
        return avg_pool2d(shares, 3, stride=1, padding=1).relu()
    evidence = (level * slope.sum(dim=(2, 3), keepdim=True)).sum(1, keepdim=True)
    return (evidence - evidence.median()).relu()
