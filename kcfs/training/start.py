"""Everything that a run needs, gathered and checked before any long work."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from string import digits

import torch

from kcfs.datasets.contrast import shared_stretch
from kcfs.datasets.opening import open_for_use
from kcfs.datasets.regions import CUT, identity
from kcfs.datasets.sample import Dataset
from kcfs.datasets.sampler import ViewSampler
from kcfs.datasets.scaling import DEFAULT_IMGSZ, box_sizes, fit_scaling
from kcfs.detectors import build_detector, read_graph
from kcfs.detectors.base import Detector
from kcfs.inference.checkpoint import PIXEL_RULE, Checkpoint, load_checkpoint
from kcfs.support import ranks
from kcfs.support.devices import precision
from kcfs.support.errors import InputError, UsageError
from kcfs.support.files import BUNDLED, make_run_folder
from kcfs.support.options import changes_on_resume
from kcfs.support.progress import log
from kcfs.support.tables import format_table
from kcfs.training.feed import automatic_batch_size
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import Recipe, load_recipe
from kcfs.training.transfer import freeze, start_backbones, take_weights

_DEFAULT_PATIENCE = 100
_FREE_ON_RESUME = ("device", "workers", "compile", "cache", "data", "data_root", "labels")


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
    if source and not options.bands:
        options = replace(options, bands=source.pixel_rule["bands"])
    dataset, each_fits = _open(options, source, oriented), bool(options.imgsz) or not recipe.crop
    stretch = shared_stretch(dataset.splits["train"])
    dataset = dataset.with_stretch(stretch)
    options = replace(
        _with_absolute_data(options, dataset),
        imgsz=options.imgsz or max(source.imgsz if source else DEFAULT_IMGSZ, recipe.crop),
        batch_size=options.batch_size
        if options.batch_size > 0
        else recipe.batch * ranks.world_size() or -1,
        epochs=options.epochs or (None if options.time else recipe.epochs),
        patience=options.patience
        if options.time or options.patience is not None
        else _DEFAULT_PATIENCE,
    )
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
    imgsz = -(-options.imgsz // detector.stride) * detector.stride
    scaling = fit_scaling(dataset.splits["train"], imgsz, each_fits, options.scale, options.gsd)
    factors, reason = scaling.choose(
        dataset.splits["train"][0].size, dataset.splits["train"][0].gsd
    )
    log.info(
        "Images such as %s are scaled by %.3g, %s",
        dataset.splits["train"][0].id,
        factors[1],
        reason,
    )
    if not options.noautoanchor:
        detector.adapt(
            box_sizes(dataset.splits["train"], scaling), recipe, options.seed, has_anchors
        )
    options = replace(options, imgsz=imgsz)
    if options.batch_size == -1:
        sampler = ViewSampler(dataset.splits["train"], recipe, scaling, options.seed)
        side = round(sampler.side * (1.5 if options.multi_scale else 1) / detector.stride)
        size = automatic_batch_size(
            detector,
            max(side, 2) * detector.stride,
            sampler.views_per_epoch,
            device,
            precision(device, options.noamp),
        )
        options = replace(options, batch_size=size)
    checkpoint = Checkpoint(
        graph=graph,
        names=dataset.names,
        weights={},
        scaling=asdict(scaling),
        pixel_rule=PIXEL_RULE | {"bands": options.bands, "stretch": stretch and list(stretch)},
        options=asdict(options),
        recipe=asdict(recipe),
        splits=_signatures(dataset, source),
    )
    folder = ranks.by_leader(
        lambda: make_run_folder(options.project, options.name, options.exist_ok)
    )
    return Start(options, recipe, dataset, detector, checkpoint, folder)


def find_last(options: TrainOptions) -> Path:
    """The checkpoint that `--resume` means."""
    if options.resume not in (True, "latest"):
        path = Path(str(options.resume)).expanduser()
        return path / "weights" / "last.pt" if path.is_dir() else path
    found = list(Path(options.project).glob("*/weights/last.pt"))
    if options.name != TrainOptions.name:
        found = [
            path
            for path in found
            if path.parts[-3].rstrip(digits) == options.name or path.parts[-3] == options.name
        ]
    if not found:
        raise UsageError(
            f"--resume: there is no such run in {options.project}. Give the path of its last.pt."
        )
    return max(found, key=lambda path: path.stat().st_mtime_ns)


def start_again(given: TrainOptions, path: Path, checkpoint: Checkpoint) -> Start:
    """Restores a run's options. Only those that say where and on what it runs may change."""
    saved = TrainOptions(**checkpoint.options)
    instead = f"start a new run with --weights {path}"
    options = replace(saved, **changes_on_resume(given, saved, _FREE_ON_RESUME, instead))
    detector, recipe = checkpoint.build(path), Recipe(**checkpoint.recipe)
    dataset = _open(options, checkpoint, detector.oriented).with_stretch(checkpoint.stretch)
    if dataset.names != checkpoint.names:
        raise InputError(
            dataset.origin, f"its classes have changed. Start a new run with --weights {path}."
        )
    options = _with_absolute_data(options, dataset)
    freeze(detector, options, recipe)
    checkpoint = replace(
        checkpoint, options=asdict(options), splits=_signatures(dataset, checkpoint)
    )
    return Start(options, recipe, dataset, detector, checkpoint, run_folder_of(path))


def run_folder_of(checkpoint: Path) -> Path:
    folder = checkpoint.resolve().parent
    return folder.parent if folder.name == "weights" else folder


def _open(options: TrainOptions, earlier: Checkpoint | None, oriented: bool) -> Dataset:
    dataset = open_for_use(options, earlier.known_splits() if earlier else None, oriented)
    if oriented and not dataset.has_corners:
        raise UsageError(
            f"{dataset.origin}: its labels are upright boxes, from which this model cannot learn "
            "angles. Use --cfg kcfs.yaml, or labels with corners."
        )
    counts = (f"{len(dataset.labelled(split)):,} {split}" for split in ("train", "val"))
    made = ", split here as it has no val split" * bool(dataset.made_splits)
    log.info(
        "Dataset %s: %s images, %s labels%s",
        dataset.origin,
        " and ".join(counts),
        dataset.format,
        made,
    )
    return dataset.with_one_class() if options.single_cls else dataset


def _with_absolute_data(options: TrainOptions, dataset: Dataset) -> TrainOptions:
    """Says where the data is in a way that holds from any folder, and in any installation."""
    if not options.data:
        return options
    bundled = dataset.origin.parent == BUNDLED / "data"
    return replace(
        options,
        data=f"data/{dataset.origin.name}" if bundled else str(dataset.origin),
        data_root=str(dataset.root) if options.data_root or bundled else None,
        labels=[str(Path(layer).expanduser().absolute()) for layer in options.labels]
        if options.labels
        else None,
    )


def _signatures(dataset: Dataset, earlier: Checkpoint | None) -> dict[str, torch.Tensor]:
    """Each split's images. What the starting weights were trained on stays known as seen."""
    splits = {
        split: {sample.signature for sample in samples} for split, samples in dataset.splits.items()
    }
    if any(sample.region for sample in dataset.splits["train"]):
        splits[CUT] = set(map(identity, dataset.samples))
    for split, seen in earlier.splits.items() if earlier else ():
        if split in ("train", CUT):
            splits.setdefault(split, set()).update(seen.tolist())
    return {
        split: torch.tensor(sorted(found), dtype=torch.int64) for split, found in splits.items()
    }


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
        f"{sum(layer.parameters for layer in detector.layers):,}",
    )
