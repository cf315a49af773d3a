"""The options of `kcfs ablate`."""

from dataclasses import MISSING

from kcfs.support.options import (
    DeviceOptions,
    ImageSize,
    data_root_option,
    imgsz_option,
    option,
    options_class,
)

MAX_SEEDS = 100


@options_class
class AblateOptions(DeviceOptions):
    """The options of `kcfs ablate` and `kcfs.ablate`."""

    study: str = option(MISSING, "a study YAML, such as kcfs-table9.yaml")
    data: str | None = option(
        None, "one of the study's datasets, any other in their place, or demo for generated scenes"
    )
    data_root: str | None = data_root_option()
    epochs: int | None = option(None, "for each run, in place of the study's budget", ge=1)
    time: float | None = option(
        None, "hours for each run, in place of the study's budget", ge=0.0001
    )
    seeds: int | None = option(None, "how many runs each variant gets", ge=1, le=MAX_SEEDS)
    width: float | None = option(
        None, "in place of each model's width_multiple", "--width-multiple", ge=0.01, le=10
    )
    imgsz: ImageSize | None = imgsz_option("long side to fit every image to")
    batch_size: int | None = option(
        None, "crops per batch (default: the recipe's, or 16)", "--batch", ge=1
    )
    hyp: str | None = option(None, "the recipe that the variants change")
    no_pretrained: bool = option(False, "start timm backbones from random weights")
    project: str = option("runs/ablate", "where studies' folders go")
    name: str | None = option(None, "this study's folder (default: named as its YAML is)")
