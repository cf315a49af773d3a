"""The options of `kcfs ablate`."""

from dataclasses import MISSING, dataclass

from kcfs.support.options import (
    DeviceOptions,
    data_root_option,
    imgsz_option,
    option,
)

MAX_SEEDS = 100


@dataclass(frozen=True, kw_only=True)
class AblateOptions(DeviceOptions):
    study: str = option(MISSING, "a study YAML, such as kcfs-table9.yaml")
    data: str | None = option(
        None, "one of the study's datasets, any other in their place, or demo for generated scenes"
    )
    data_root: str | None = data_root_option()
    epochs: int | None = option(None, "for each run, in place of the study's budget", low=1)
    time: float | None = option(
        None, "hours for each run, in place of the study's budget", low=0.0001
    )
    seeds: int | None = option(None, "how many runs each variant gets", low=1, high=MAX_SEEDS)
    width: float | None = option(
        None, "in place of each model's width_multiple", "--width-multiple", low=0.01, high=10
    )
    imgsz: int | None = imgsz_option("long side to fit every image to")
    batch_size: int | None = option(
        None, "views per batch (default: the recipe's, or 16)", "--batch", low=1
    )
    hyp: str | None = option(None, "the recipe that the variants change")
    no_pretrained: bool = option(False, "start timm backbones from random weights")
    project: str = option("runs/ablate", "where studies' folders go")
    name: str | None = option(None, "this study's folder (default: named as its YAML is)")
