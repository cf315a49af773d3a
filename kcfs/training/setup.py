"""Everything that a run needs, gathered and checked before any long work."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch

from kcfs.checkpoint.metadata import PIXEL_RULE, Checkpoint, load_checkpoint
from kcfs.data.dataset import Dataset
from kcfs.data.preprocessing import (
    DEFAULT_IMGSZ,
    Scaling,
    box_sizes,
    fit_scaling,
    require_learnable,
    shared_stretch,
)
from kcfs.data.sample import Sample
from kcfs.data.sampler import ViewSampler
from kcfs.data.splits.history import SplitHistory
from kcfs.detectors import build_detector, read_graph
from kcfs.detectors.base import Detector
from kcfs.io.images import is_raster
from kcfs.nn.devices import precision
from kcfs.support import distributed
from kcfs.support.progress import log
from kcfs.support.runs import make_run_folder
from kcfs.support.tables import format_table
from kcfs.training.batch_size import automatic_batch_size
from kcfs.training.data import open_training_data, with_absolute_data
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import Recipe, load_recipe
from kcfs.training.transfer import freeze, start_backbones, take_weights

_DEFAULT_PATIENCE = 100


@dataclass(frozen=True)
class Start:
    options: TrainOptions
    recipe: Recipe
    dataset: Dataset
    detector: Detector
    checkpoint: Checkpoint  # what every checkpoint of the run will share
    folder: Path


def start_new(options: TrainOptions, device: torch.device) -> Start:
    source = load_checkpoint(options.weights) if options.weights else None
    if source and not options.cfg:
        graph, origin = source.graph, str(options.weights)
    else:
        graph, origin = read_graph(options.cfg or "kcfs.yaml")
    oriented = build_detector(graph, origin).oriented  # a bad graph is reported before any data
    recipe = load_recipe(options, oriented)
    history = source.history() if source else SplitHistory()
    dataset = open_training_data(options, history, oriented, resuming=False)
    bands = _band_rule(options, dataset, source)
    if not options.bands:
        dataset = dataset.with_bands(bands["bands"], bands["picture_bands"])
    each_fits = bool(options.imgsz) or not recipe.crop
    stretch = shared_stretch(dataset.splits["train"])
    dataset = dataset.with_stretch(stretch)
    options = _with_defaults(with_absolute_data(options, dataset), recipe, source)
    graph = (
        graph | {"nc": len(dataset.names)} | ({"anchors": recipe.anchors} if recipe.anchors else {})
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(options.seed)
        detector = build_detector(graph, origin)
    freeze(detector, options, recipe)
    _log_layers(detector, origin)
    has_anchors = source is not None and take_weights(detector, source, options)
    start_backbones(detector, source, options)
    assert options.imgsz
    options = replace(options, imgsz=-(-options.imgsz // detector.stride) * detector.stride)
    samples = dataset.splits["train"]
    scaling = _fit_scaling(samples, options, each_fits, recipe.crop)
    if not options.noautoanchor:
        detector.adapt(box_sizes(samples, scaling), recipe, options.seed, has_anchors)
    if options.batch_size == -1:
        sampler = ViewSampler(samples, recipe, scaling, options.seed)
        side = detector.nearest_side(sampler.side * (1.5 if options.multi_scale else 1))
        dtype = precision(device, options.noamp)
        size = automatic_batch_size(detector, side, sampler.views_per_epoch, device, dtype)
        options = replace(options, batch_size=size)
    checkpoint = Checkpoint(
        graph=graph,
        names=dataset.names,
        weights={},
        scaling=asdict(scaling),
        pixel_rule=PIXEL_RULE | bands | {"stretch": stretch and list(stretch)},
        options=asdict(options),
        recipe=asdict(recipe),
    ).remembering(history.after(dataset))
    folder = distributed.by_leader(
        lambda: make_run_folder(options.project, options.name, options.exist_ok)
    )
    return Start(options, recipe, dataset, detector, checkpoint, folder)


def _band_rule(
    options: TrainOptions, dataset: Dataset, source: Checkpoint | None
) -> dict[str, list[int] | None]:
    """The bands of rasters and of pictures: those of `--bands`, or else of the starting weights."""
    if not options.bands:
        rule = source.pixel_rule if source else PIXEL_RULE
        return {key: rule[key] for key in ("bands", "picture_bands")}
    on_pictures = not all(is_raster(sample.path) for sample in dataset.splits["train"])
    return {"bands": options.bands, "picture_bands": options.bands if on_pictures else None}


def _with_defaults(
    options: TrainOptions, recipe: Recipe, source: Checkpoint | None
) -> TrainOptions:
    """Fills in what the options leave to the recipe, or to the starting weights."""
    if not options.imgsz:
        options = replace(
            options, imgsz=source.imgsz if source else max(DEFAULT_IMGSZ, recipe.crop)
        )
    if options.batch_size == -1 and recipe.batch:
        options = replace(options, batch_size=recipe.batch * distributed.world_size())
    if not options.time:
        patience = _DEFAULT_PATIENCE if options.patience is None else options.patience
        options = replace(options, epochs=options.epochs or recipe.epochs, patience=patience)
    return options


def _fit_scaling(
    samples: list[Sample], options: TrainOptions, each_fits: bool, crop: int
) -> Scaling:
    assert options.imgsz
    scaling = fit_scaling(samples, options.imgsz, each_fits, options.scale, options.gsd, crop)
    require_learnable(samples, scaling)
    factors, reason = scaling.choose(samples[0].size, samples[0].gsd)
    log.info("Images such as %s are scaled by %.3g, %s", samples[0].id, factors[1], reason)
    return scaling


def _log_layers(detector: Detector, origin: str) -> None:
    rows = [
        (
            index,
            layer.row.module,
            "" if layer.row.sources == index - 1 else layer.row.sources,
            layer.row.repeats,
            layer.channels,
            layer.stride,
            f"{layer.parameters:,}",
        )
        for index, layer in enumerate(detector.layers)
    ]
    log.info(
        format_table([("", "module", "from", "n", "width", "stride", "parameters"), *rows], left=3)
    )
    log.info(
        "%s: %s parameters",
        Path(origin).name,
        f"{detector.parameter_count:,}",
    )
