"""Starting from weights that were learned before, and holding some of them fixed."""

from kcfs.detectors.base import Detector
from kcfs.inference.networks.checkpoint import Checkpoint
from kcfs.nn.backbones import Timm
from kcfs.support.errors import UsageError
from kcfs.support.progress import log
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import Recipe


def take_weights(detector: Detector, source: Checkpoint, options: TrainOptions) -> bool:
    """Copies the tensors whose name and shape match. Says whether anchors were among them."""
    own = detector.state_dict()
    taken = {
        name: tensor
        for name, tensor in source.weights.items()
        if name in own
        and own[name].shape == tensor.shape
        and not (options.cfg and name.endswith("anchors"))
    }
    if not any(tensor.ndim > 1 for tensor in taken.values()):
        raise UsageError(
            f"No layer of {options.weights} fits {options.cfg}. Leave out --cfg or --weights."
        )
    detector.load_state_dict(taken, strict=False)
    log.info("Took %d of %d tensors from %s", len(taken), len(own), options.weights)
    return any(name.endswith("anchors") for name in taken)


def start_backbones(detector: Detector, source: Checkpoint | None, options: TrainOptions) -> None:
    """Loads timm's weights into each backbone that `--weights` did not fill."""
    for place, module in detector.named_modules():
        if not isinstance(module, Timm):
            continue
        if source and module.state_dict(prefix=f"{place}.").keys() <= source.weights.keys():
            continue
        if not options.no_pretrained:
            module.load_pretrained()
        origin = "random" if options.no_pretrained else "its pretrained"
        log.info("The backbone %s starts from %s weights", module.name, origin)


def freeze(detector: Detector, options: TrainOptions, recipe: Recipe) -> None:
    listed = options.freeze or []
    rows = range(listed[0]) if len(listed) == 1 else listed
    if any(row >= len(detector.model) - 1 for row in rows):
        raise UsageError(f"--freeze: only layers 0 to {len(detector.model) - 2} can be frozen.")
    for row in rows:
        detector.model[row].requires_grad_(False)
    for layer in detector.model:
        if not isinstance(layer, Timm) or options.no_pretrained:
            continue
        if recipe.freeze_stem or recipe.freeze_backbone:
            layer.freeze_early()
        if recipe.freeze_backbone:
            layer.freeze_statistics()
