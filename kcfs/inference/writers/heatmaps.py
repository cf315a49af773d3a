"""Class activation maps, by Grad-CAM (Selvaraju et al., 2017) or HiResCAM (Draelos, 2020)."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd import grad
from torch.nn.functional import avg_pool2d, interpolate

from kcfs.checkpoint.weights import load_detector
from kcfs.detectors.base import to_input
from kcfs.inference.detections import Detections
from kcfs.inference.merging import of_pass
from kcfs.inference.model import Model
from kcfs.inference.tiling import Tile, plan_tiles
from kcfs.io.pixels import Pixels
from kcfs.io.scenes import Scene
from kcfs.nn.conv_bn import fuse_conv_bn
from kcfs.structures.boxes import shared_areas
from kcfs.structures.instances import Instances
from kcfs.structures.windows import Grid
from kcfs.support.errors import UsageError
from kcfs.visuals.drawing import draw_heat

Heat = NDArray[np.float32]


class Heatmaps:
    """Draws what raised the detections' scores, in one layer or in the head's inputs."""

    def __init__(self, model: Model, confidence: float, layer: int | None) -> None:
        detector = load_detector(model.checkpoint, model.path)
        last = len(detector.model) - 2
        if layer is not None and layer > last:
            raise UsageError(f"--heatmap-layer {layer}: its maps are layers 0 to {last}.")
        self._detector = fuse_conv_bn(detector)
        self._predictor = model.predictor
        self._confidence = confidence
        self._detector.move_to(model.predictor.backend.device)
        self._maps: list[Tensor] = []
        if layer is None:
            head = self._detector.head
            head.register_forward_pre_hook(lambda _, inputs: (self._watch(inputs[0]),))
        else:
            module = self._detector.model[layer]
            module.register_forward_hook(lambda _, _inputs, output: self._watch(output))

    def draw(self, detections: Detections) -> Pixels:
        """The image under its heatmap, at the size of `Detections.draw`."""
        scene = detections.scene()
        picture = scene.overview(detections.preview_side)
        scaling = self._predictor.scaling
        grids, _ = plan_tiles(scene, scaling, self._detector.stride)
        heat = np.zeros(picture.shape[:2], np.float32)
        for coarseness, grid in enumerate(grids):
            found = of_pass(detections.instances, grids, scaling, coarseness)
            self._add_pass(heat, scene, grid, found)
        return draw_heat(picture, heat)

    def _add_pass(self, heat: Heat, scene: Scene, grid: Grid, found: Instances) -> None:
        """Raises `heat`, which covers the scene, to that of the objects found in one pass."""
        scale = np.tile(np.divide(heat.shape[::-1], scene.size), 2)
        for index, window in enumerate(map(grid.window, range(len(grid)))):
            inside = shared_areas(found.xyxy, np.array(window, float)) > 0
            classes = np.unique(found.classes[inside])
            left, top, right, bottom = np.multiply(window, scale).round().astype(int)
            if len(classes) and (part := heat[top:bottom, left:right]).size:
                tile = Tile(scene, grid, index, self._detector.stride)
                for class_heat in self._heat_of_classes(tile, classes.tolist()):
                    np.maximum(part, cv2.resize(class_heat, part.shape[::-1]), out=part)

    def _heat_of_classes(self, tile: Tile, classes: list[int]) -> Iterator[Heat]:
        """Yields a tile's (H, W) map for each class found, scaled to peak at its best score."""
        images = to_input(tile.padded[None], self._predictor.backend.device)
        [predictions] = self._detector.predict(images, self._confidence)
        for scores in (predictions.scores[predictions.classes == index] for index in classes):
            if not len(scores):
                continue
            # Through the logit, as the gradient of a score vanishes where the model is sure.
            target = scores.logit(1e-6).sum()
            gradients = grad(target, self._maps, retain_graph=True, materialize_grads=True)
            heat = images.new_zeros(images.shape[2:])
            for level, gradient in zip(self._maps, gradients, strict=True):
                activation = _activation(level.detach(), gradient, self._detector.two_stage)
                heat += interpolate(activation, images.shape[2:], mode="bilinear")[0, 0]
            heat = heat[tile.top :, tile.left :][: len(tile.pixels), : tile.pixels.shape[1]]
            yield (heat * scores.detach().max() / heat.max().clamp(min=1e-12)).cpu().numpy()

    def _watch(self, maps: Tensor | list[Tensor]) -> Tensor | list[Tensor]:
        """Detaches and keeps maps, so that gradients end there and earlier layers store nothing."""
        levels = maps if isinstance(maps, list) else [maps]
        self._maps = [level.detach().requires_grad_() for level in levels]
        return list(self._maps) if isinstance(maps, list) else self._maps[0]


def _activation(level: Tensor, gradient: Tensor, hires: bool) -> Tensor:
    """One level's (1, 1, H, W) map, by HiResCAM if `hires` and else by Grad-CAM.

    Most of a tile is background, so the typical value is taken as zero.
    """
    if hires:  # an RoI head weighs a channel differently in each bin, so gradients are not pooled
        shares = ((level - level.mean(dim=(2, 3), keepdim=True)) * gradient).sum(1, keepdim=True)
        return avg_pool2d(shares, 3, stride=1, padding=1).relu()
    activation = (level * gradient.sum(dim=(2, 3), keepdim=True)).sum(1, keepdim=True)
    return (activation - activation.median()).relu()
