"""A training recipe: everything that a `--hyp` file can say."""

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from kcfs.data.transforms import Augmentation
from kcfs.detectors.base import LossSettings
from kcfs.detectors.yolo.anchors import ANCHOR_METHODS
from kcfs.ops.iou_loss import BOX_MEASURES
from kcfs.support.errors import InputError, choose, suggest
from kcfs.support.files import BUNDLED
from kcfs.support.options import MAX_IMGSZ, MIN_IMGSZ
from kcfs.support.yamls import find_yaml, read_yaml
from kcfs.training.options import OPTIMIZERS, TrainOptions

# A learning rate and a weight decay mean something only together with their optimiser.
_OPTIMIZER_DEFAULTS = {
    "Muon": {"lr0": 0.004, "weight_decay": 0.05, "momentum": 0.9, "warmup_bias_lr": 0.0},
    "AdamW": {"lr0": 0.002, "weight_decay": 0.05, "momentum": 0.9, "warmup_bias_lr": 0.0},
    "Adam": {"lr0": 0.002, "weight_decay": 0.0005, "momentum": 0.9, "warmup_bias_lr": 0.0},
    "SGD": {"lr0": 0.01, "weight_decay": 0.0005, "momentum": 0.937},
}
_CHOICES = {
    "optimizer": OPTIMIZERS,
    "box_loss": tuple(BOX_MEASURES),
    "anchor_method": tuple(ANCHOR_METHODS),
}
_SHARES = (
    "lrf warmup_share ema_share label_smoothing on_object balance mosaic mixup translate "
    "fliplr flipud transpose hsv_h hsv_s hsv_v"
)
_LIMITS: dict[str, tuple[float, float]] = {
    **dict.fromkeys(_SHARES.split(), (0, 1)),
    **dict.fromkeys(("momentum", "warmup_momentum"), (0.01, 0.999)),
    "min_visible": (0, 0.99),
    "scale": (0, 0.95),
    "shear": (0, 40),
    "perspective": (0, 0.001),
    "anchor_t": (1.1, 100),
    "anchors": (0, 20),
    "nominal_batch": (1, 65_536),
    "epochs": (1, 1e6),
    "proposals": (1, 20_000),
    "rois": (4, 20_000),
    "crop": (0, MAX_IMGSZ),
}
UPRIGHT_ONLY = ("box_loss", "anchor_method", "anchor_t", "obj_pw", "cls_pw", "fl_gamma")
ORIENTED_ONLY = ("proposals", "rois", "border_anchors")
_FOLDER, _BASES = BUNDLED / "data" / "hyps", ("default", "paper")
_ONLY_IN_YOLOV5 = ("iou_t", "copy_paste")


@dataclass(frozen=True, kw_only=True)
class Recipe(LossSettings, Augmentation):
    """data/hyps/default.yaml explains each key."""

    optimizer: str
    lr0: float
    lrf: float
    backbone_lr: float
    momentum: float
    weight_decay: float
    nominal_batch: int
    warmup_epochs: float
    warmup_batches: int
    warmup_share: float
    warmup_momentum: float
    warmup_bias_lr: float
    ema_share: float
    anchors: int
    epochs: int
    batch: int
    stepped: bool
    warmup_lr: float
    nesterov: bool
    max_gradient: float
    ema: bool
    freeze_stem: bool
    freeze_backbone: bool

    @classmethod
    def of(cls, saved: dict[str, Any]) -> Self:
        """From a checkpoint, which may be older than some keys."""
        return cls(**_defaults() | saved)


def load_recipe(
    options: TrainOptions, oriented: bool = False, changes: dict[str, Any] | None = None
) -> Recipe:
    """`changes` are checked settings, which count as lines of the `--hyp` file."""
    path = find_yaml(options.hyp, "data/hyps", "--hyp")
    stem = path.stem.removesuffix("-oriented")
    bundled = path.resolve().parent == _FOLDER.resolve() and stem in _BASES
    given = {} if bundled else read_yaml(path)
    # YOLOv5's own files, known by these keys, were tuned for its way of training.
    base = "paper" if given.keys() & set(_ONLY_IN_YOLOV5) else "default"
    base = stem if bundled else base
    if given.get("copy_paste"):
        raise InputError(path, "copy_paste needs outlines, which kcfs does not use. Set it to 0.")
    own = {
        key: checked_setting(key, value, path)
        for key, value in given.items()
        if key not in _ONLY_IN_YOLOV5
    } | (changes or {})
    values = _defaults() | read_yaml(_FOLDER / f"{base}.yaml")
    if oriented:
        values |= read_yaml(_FOLDER / f"{base}-oriented.yaml")
    optimizer = options.optimizer or own.get("optimizer", values["optimizer"])
    suited = _OPTIMIZER_DEFAULTS[optimizer]
    values |= ({} if optimizer == values["optimizer"] else suited) | own
    if optimizer != own.get("optimizer", optimizer):
        values |= suited
    if options.label_smoothing is not None:
        values["label_smoothing"] = options.label_smoothing
    values["optimizer"] = optimizer
    return Recipe(**values)


def _defaults() -> dict[str, Any]:
    return read_yaml(_FOLDER / "default.yaml")


def checked_setting(key: str, value: Any, path: Path) -> Any:
    types = {entry.name: entry.type for entry in fields(Recipe)}
    if key not in types:
        raise InputError(path, f"unknown key '{key}'. {suggest(key, types)}")
    if key in _CHOICES:
        return choose(value, _CHOICES[key], key, path)
    if types[key] is bool:
        if value not in (True, False):
            raise InputError(path, f"'{key}' must be true or false, not {value!r}.")
        return bool(value)
    low, high = _LIMITS.get(key, (0, 1e6))
    try:
        number = float(value)  # YAML reads 1e-3 as text
    except (TypeError, ValueError):
        number = math.nan
    if not low <= number <= high:
        raise InputError(path, f"'{key}' must be a number from {low:g} to {high:g}, not {value!r}.")
    if key == "crop" and 0 < number < MIN_IMGSZ:
        raise InputError(path, f"'crop' must be 0, or at least {MIN_IMGSZ} pixels.")
    return round(number) if types[key] is int else number
