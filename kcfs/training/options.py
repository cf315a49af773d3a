"""The options of `train.py`."""

from typing import Annotated

from pydantic import Field

from kcfs.support.errors import UsageError
from kcfs.support.options import (
    BOX_KINDS,
    DataOptions,
    DeviceOptions,
    FolderOptions,
    ImageSize,
    imgsz_option,
    option,
    options_class,
)

OPTIMIZERS = ("Muon", "AdamW", "Adam", "SGD")


@options_class
class TrainOptions(FolderOptions, DeviceOptions, DataOptions):
    """The options of `kcfs train` and `kcfs.train`."""

    cfg: str | None = option(
        None, "a model YAML, such as kcfs2-n.yaml (default: that of --weights, or else kcfs.yaml)"
    )
    weights: str | None = option(
        None,
        "a checkpoint of kcfs or YOLOv5 to fine-tune (default: random weights)",
    )
    boxes: str | None = option(
        None,
        "the kind of box for a KCFS2 model to learn (default: upright, or its own)",
        choices=BOX_KINDS,
    )
    no_pretrained: bool = option(False, "start a timm backbone from random weights too")
    hyp: str = option("default", "the recipe: default, paper, or a YAML of your own")
    epochs: int | None = option(
        None, "passes over the data (default: the recipe's 100, unless --time is given)", ge=1
    )
    time: float | None = option(
        None, "hours of wall-clock time to fit the whole run into", ge=0.0001
    )
    batch_size: int = option(
        -1, "crops per batch, of all ranks together; -1 fits it to the device", "--batch", ge=-1
    )
    imgsz: ImageSize | None = imgsz_option(
        "long side to fit every image to (default: one factor for all, which fits most to 640)"
    )
    resume: str | None = option(
        None, "go on with the latest run, or with this last.pt", bare="latest"
    )
    seed: int = option(0, "of weights, anchors and augmentation", ge=0, le=2**32)
    optimizer: str | None = option(None, "in place of the recipe's", choices=OPTIMIZERS)
    cos_lr: bool = option(False, "lower the learning rate along a cosine, not a line")
    label_smoothing: float | None = option(None, "in place of the recipe's", ge=0, le=1)
    patience: int | None = option(
        None,
        "stop after this many epochs without gain; 0 never does (default: 100, or 0 with --time)",
        ge=0,
    )
    freeze: list[Annotated[int, Field(ge=0)]] | None = option(
        None, "do not train the first N layers, or the listed ones"
    )
    multi_scale: bool = option(False, "vary each batch's size by ±50%")
    single_cls: bool = option(False, "treat all classes as one")
    noautoanchor: bool = option(False, "keep the anchors of the model YAML")
    compile: bool = option(False, "use torch.compile, which pays on long runs")
    workers: int | None = option(
        None,
        "processes that prepare batches (default: up to 8 for a GPU; a CPU needs none)",
        ge=0,
        le=256,
    )
    cache: str | None = option(
        None, "keep all decoded images in memory, even past 1 GiB", choices=("ram",), bare="ram"
    )
    save_period: int = option(-1, "also keep the weights of every Nth epoch; -1 never does", ge=-1)
    noval: bool = option(False, "validate only at the end")
    nosave: bool = option(False, "write checkpoints only at the end")
    noplots: bool = option(False, "write no plots and no review page")
    project: str = option("runs/train", "where run folders go")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.batch_size == 0:
            raise UsageError("--batch-size 0: it must be at least 1, or -1 to fit the device.")
