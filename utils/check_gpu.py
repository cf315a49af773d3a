"""Checks a GPU in under 10 minutes: agreement with the CPU, throughput, then real training.

python utils/check_gpu.py [--data nwpu.yaml] [--cfg orcnn-x-50.yaml]
With --device cpu it only exercises itself.
"""

import argparse
import copy
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

import torch

import kcfs
from kcfs.data.dataset import Dataset
from kcfs.data.fit_preprocessing import fit_scaling
from kcfs.data.load import load_checked_dataset
from kcfs.data.sample import Sample
from kcfs.data.sampler import CropSampler
from kcfs.detectors.base import Detector
from kcfs.detectors.build import DETECTORS, detector_class, read_graph
from kcfs.detectors.orcnn.detector import OrientedRCNNDetector
from kcfs.nn.devices import autocast, fast_dtype, select_device
from kcfs.structures.instances import Batch
from kcfs.support.options import DataOptions
from kcfs.training.batch_size import choose_batch_size
from kcfs.training.loader import load_batches
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import load_recipe
from kcfs.training.schedule import Rates
from kcfs.training.step import TrainStep, batch_to_device

CPU = torch.device("cpu")
RECIPES = {kind: load_recipe(TrainOptions(), kind) for kind in DETECTORS.values()}
Check = tuple[str, float, bool]  # what, its figure, and whether that passes


def loss_and_gradient(
    detector: Detector, batch: Batch, device: torch.device, dtype: torch.dtype
) -> tuple[torch.Tensor, torch.Tensor]:
    """A batch's loss terms and flattened gradient, from a copy of the detector on a device."""
    (detector := copy.deepcopy(detector)).move_to(device)
    batch = batch_to_device(batch, device)
    if device.type == "cuda" and not detector.two_stage:  # which must, to suppress proposals
        torch.cuda.set_sync_debug_mode("error")  # the loss must not wait for the host
    with autocast(device, dtype):
        terms = torch.stack(list(detector.loss(batch, RECIPES[type(detector)].loss).values()))
    if device.type == "cuda":
        torch.cuda.set_sync_debug_mode("default")
    gradients = torch.autograd.grad(terms.sum(), list(detector.parameters()))
    return terms.detach().cpu(), torch.cat([one.flatten() for one in gradients]).cpu()


def agreement(detector: Detector, batch: Batch, device: torch.device) -> Iterator[Check]:
    """Checks the device's loss and gradient against the CPU's."""
    expected, expected_gradient = loss_and_gradient(detector, batch, CPU, torch.float32)
    for dtype, tolerance in ((torch.float32, 0.005), (fast_dtype(device), 0.05)):
        terms, gradient = loss_and_gradient(detector, batch, device, dtype)
        # 16 bits change which proposals are sampled, so a small term is held only to the sum.
        scale = (
            expected.sum()
            if detector.two_stage and dtype != torch.float32
            else expected.clamp(min=1e-9)
        )
        error = float(((terms - expected).abs() / scale).max())
        yield f"relative error of the loss in {dtype}", error, error < tolerance
        if dtype == torch.float32:
            cosine = float(
                torch.cosine_similarity(gradient.double(), expected_gradient.double(), dim=0)
            )
            yield "cosine of its gradient with the CPU's", cosine, cosine > 0.98


def per_second(step: Callable[[], dict[str, torch.Tensor]], crops: int, steps: int) -> float:
    """The crops per second of a step that takes `crops` of them, after a warm-up."""
    for count in (3, steps):
        start = time.perf_counter()
        terms = [step() for _ in range(count)]
        terms[-1]["box"].item()  # waits until the GPU's queue is empty
    return crops * steps / (time.perf_counter() - start)


def throughput(
    detector: Detector, samples: list[Sample], device: torch.device, steps: int
) -> Iterator[Check]:
    """Checks that loading batches leaves training more than half of its speed."""
    recipe = RECIPES[type(detector)]
    scaling = fit_scaling(samples, 640)
    sampler = CropSampler(samples, recipe, scaling, seed=0)
    dtype = fast_dtype(device)
    rates = Rates(1e-4, 1e-4, 0.9, 1)
    size = choose_batch_size(TrainOptions(), recipe, detector, samples, scaling, device)
    step = TrainStep(copy.deepcopy(detector), RECIPES[type(detector)], device, dtype)
    ready = sampler.batch(0, size)
    alone = per_second(lambda: step.run(ready, rates), size, steps)
    print(f"      {alone:,.0f} crops per second at a batch of {size}, without loading")
    with closing(load_batches(sampler, 0, size, None, device)) as batches:
        for _ in islice(batches, steps):  # fills the image cache
            pass
        fed = per_second(lambda: step.run(next(batches), rates), size, steps)
    yield "share of that speed with loading", fed / alone, fed > alone / 2


def full_size_steps(cfg: str, dataset: Dataset, device: torch.device) -> Iterator[Check]:
    """Checks that the loss falls on the batch of Oriented R-CNN's recipe: two crops of 1024 px."""
    recipe = load_recipe(TrainOptions(hyp="paper"), OrientedRCNNDetector)
    samples = dataset.splits["train"]
    batch = CropSampler(samples, recipe, fit_scaling(samples, recipe.crop), seed=0).batch(0, 2)
    step = TrainStep(kcfs.build(cfg, len(dataset.names)), recipe, device, fast_dtype(device))
    losses = [sum(step.run(batch, Rates(2e-3, 2e-3, 0.9, 1)).values()) for _ in range(20)]
    share = float(losses[-1] / losses[0])
    yield f"share of the loss that 20 steps at {recipe.crop} px leave", share, share < 0.8


def training(arguments: argparse.Namespace, folder: Path) -> Iterator[Check]:
    """Trains for a few minutes, and checks the mAP50 and its agreement with the CPU's."""
    run = kcfs.train(
        cfg=arguments.cfg,
        data=arguments.data,
        data_root=arguments.data_root,
        time=arguments.minutes / 60,
        device=arguments.device,
        no_pretrained=arguments.no_pretrained,
        project=folder,
    )
    map50 = run.metrics["map50"]
    yield f"val mAP50 after {run.metrics['epochs']} epochs", map50, map50 > 0.5
    on_cpu, on_device = (
        kcfs.validate(
            weights=run.weights, device=device, noamp=True, noplots=True, project=folder
        ).metrics["map50"]
        for device in ("cpu", arguments.device)
    )
    for precision, score, tolerance in (
        ("32 bits", on_device, 0.002),
        ("mixed precision", map50, 0.01),
    ):
        yield (
            f"its difference from the CPU's, in {precision}",
            score - on_cpu,
            abs(score - on_cpu) < tolerance,
        )


def main() -> int:
    """Runs all checks, and returns 1 if any fails."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="0")
    parser.add_argument("--cfg", default="kcfs.yaml")
    parser.add_argument(
        "--no-pretrained", action="store_true", help="for a machine that is offline"
    )
    parser.add_argument("--data", help="(default: the demo scenes)")
    parser.add_argument("--data-root")
    parser.add_argument("--minutes", type=float, default=3, help="of training")
    parser.add_argument("--steps", type=int, default=40, help="to time")
    arguments = parser.parse_args()
    device = select_device(arguments.device)
    print(
        torch.cuda.get_device_name(device) if device.type == "cuda" else device, torch.__version__
    )
    kind = detector_class(*read_graph(arguments.cfg))
    oriented = kind.oriented
    dataset = load_checked_dataset(
        DataOptions(data=arguments.data, data_root=arguments.data_root), None, oriented
    )
    sampler = CropSampler(
        dataset.splits["train"],
        RECIPES[kind],
        fit_scaling(dataset.splits["train"], 640),
        seed=0,
    )
    torch.manual_seed(0)
    detector = kcfs.build(arguments.cfg, len(dataset.names))
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        for what, figure, passed in chain(
            agreement(detector, sampler.batch(0, 4), device),
            throughput(detector, dataset.splits["train"], device, arguments.steps),
            full_size_steps(arguments.cfg, dataset, device) if kind.two_stage else (),
            training(arguments, Path(folder)),
        ):
            print(f"{'ok' if passed else 'FAIL':<6}{what}: {figure:.4g}", flush=True)
            failed |= not passed
    return int(failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except kcfs.UsageError as error:
        sys.exit(f"Error: {error}")
