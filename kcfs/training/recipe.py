"""A training recipe: everything that a `--hyp` file can say."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, InstanceOf

from kcfs.data.transforms import Augmentation
from kcfs.detectors.base import Detector, LossSettings
from kcfs.detectors.build import DETECTORS
from kcfs.support.errors import InputError
from kcfs.support.files import BUNDLED
from kcfs.support.value_checks import Amount, Share, Whole, one_of, require_known_keys, validated
from kcfs.support.yamls import find_yaml, read_yaml
from kcfs.training.options import OPTIMIZERS, TrainOptions

# A learning rate and a weight decay mean something only together with their optimiser.
_OPTIMIZER_DEFAULTS = {
    "Muon": {"lr0": 0.004, "weight_decay": 0.05, "momentum": 0.9, "warmup_bias_lr": 0.0},
    "AdamW": {"lr0": 0.002, "weight_decay": 0.05, "momentum": 0.9, "warmup_bias_lr": 0.0},
    "Adam": {"lr0": 0.002, "weight_decay": 0.0005, "momentum": 0.9, "warmup_bias_lr": 0.0},
    "SGD": {"lr0": 0.01, "weight_decay": 0.0005, "momentum": 0.937},
}
_FOLDER = BUNDLED / "data" / "hyps"
_BASES = ("default", "paper")
_ONLY_IN_YOLOV5 = ("iou_t", "copy_paste")


@dataclass(frozen=True, kw_only=True)
class Recipe(Augmentation):
    """All the settings of a training run. data/hyps/default.yaml explains each key."""

    loss: InstanceOf[LossSettings]  # whose keys stand beside the others in a file
    optimizer: Annotated[str, one_of(OPTIMIZERS)]
    lr0: Amount
    lrf: Share
    backbone_lr: Amount
    momentum: Annotated[float, Field(ge=0.01, le=0.999)]
    weight_decay: Amount
    nominal_batch: Annotated[Whole, Field(ge=1, le=65_536)]
    warmup_epochs: Amount
    warmup_batches: Whole
    warmup_share: Share
    warmup_momentum: Annotated[float, Field(ge=0.01, le=0.999)]
    warmup_bias_lr: Amount
    ema_share: Share
    anchors: Annotated[Whole, Field(le=20)]
    epochs: Annotated[Whole, Field(ge=1)]
    batch: Whole
    stepped: bool
    warmup_lr: Amount
    nesterov: bool
    max_gradient: Amount
    ema: bool
    freeze_stem: bool
    freeze_backbone: bool

    @classmethod
    def from_content(cls, values: dict[str, Any], kind: type[Detector], path: Path) -> Self:
        """Builds a recipe from a file's values, and ignores the keys of other kinds of detector."""
        return validated(cls, values | {"loss": validated(kind.loss_settings, values, path)}, path)

    def content(self) -> dict[str, Any]:
        """The keys and values of a `--hyp` file that gives this recipe."""
        values = asdict(self)
        return values.pop("loss") | values


def recipe_keys(kinds: Iterable[type[Detector]] = DETECTORS.values()) -> set[str]:
    """The keys that a recipe has for some detectors, by default for all."""
    settings: list[Any] = [Recipe, *(kind.loss_settings for kind in kinds)]
    return {entry.name for one in settings for entry in fields(one)} - {"loss"}


def _bundled_base(path: Path) -> str | None:
    stem = path.stem.partition("-")[0]
    return stem if path.resolve().parent == _FOLDER.resolve() and stem in _BASES else None


def load_recipe(
    options: TrainOptions, kind: type[Detector], changes: dict[str, Any] | None = None
) -> Recipe:
    """Loads the recipe that `--hyp` names for a kind of detector. `changes` override its keys."""
    path = find_yaml(options.hyp, "data/hyps", "--hyp")
    bundled = _bundled_base(path)
    given = {} if bundled else read_yaml(path)
    # YOLOv5's own files, known by these keys, were tuned for its way of training.
    base = bundled or ("paper" if given.keys() & set(_ONLY_IN_YOLOV5) else "default")
    if given.get("copy_paste"):
        raise InputError(path, "copy_paste needs outlines, which kcfs does not use. Set it to 0.")
    overrides = {key: given[key] for key in given if key not in _ONLY_IN_YOLOV5} | (changes or {})
    require_known_keys(overrides, recipe_keys(), path)
    values = read_yaml(_FOLDER / "default.yaml") | read_yaml(_FOLDER / f"{base}.yaml")
    for variant in kind.recipe_variants:
        own = _FOLDER / f"{base}-{variant}.yaml"  # no paper has a recipe for the dense head
        values |= read_yaml(own if own.exists() else _FOLDER / f"default-{variant}.yaml")
    written = Recipe.from_content(values | overrides, kind, path).optimizer
    optimizer = options.optimizer or written
    suited = _OPTIMIZER_DEFAULTS[optimizer]
    values |= ({} if optimizer == values["optimizer"] else suited) | overrides
    if optimizer != written and "optimizer" in overrides:
        values |= suited
    if options.label_smoothing is not None:
        values["label_smoothing"] = options.label_smoothing
    values["optimizer"] = optimizer
    if values["any_scale"] and not (values["crop"] and values["longest"]):
        raise InputError(path, "any_scale needs a 'crop' and a 'longest' above 0.")
    return Recipe.from_content(values, kind, path)
