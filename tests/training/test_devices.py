"""What a GPU needs, as far as a CPU can show it."""

from contextlib import closing
from itertools import islice

import numpy as np
import pytest
import torch

import kcfs
from kcfs.data.load import open_dataset
from kcfs.data.loader import load_batches
from kcfs.data.sampler import CropSampler
from kcfs.detectors.yolo.detector import YoloDetector
from kcfs.io.preprocessing import Scaling
from kcfs.structures.instances import Batch, Instances
from kcfs.training.batch_size import bytes_per_crop, fitting_batch_size
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import load_recipe

META, GIB = torch.device("meta"), 1 << 30


@pytest.mark.parametrize("cfg", ["kcfs-n.yaml", "kcfs-r18.yaml"])
@pytest.mark.parametrize("hyp", ["default", "paper"])
def test_the_loss_neither_strays_to_the_host_nor_reads_a_value(cfg, hyp):
    detector = kcfs.build(cfg).to(META)  # whose tensors have no values to read
    numbers = torch.zeros(5, dtype=torch.int64, device=META)
    ignored = torch.zeros(2, 64, 64, dtype=torch.bool, device=META) if hyp == "default" else None
    labels = Instances(torch.zeros(5, 4, device=META), numbers, images=numbers)
    terms = detector.loss(
        Batch(torch.zeros(2, 3, 64, 64, device=META), labels, ignored),
        load_recipe(TrainOptions(hyp=hyp), YoloDetector).loss,
    )
    sum(terms.values()).backward()
    assert all(parameter.grad.is_meta for parameter in detector.parameters())


@pytest.fixture
def sampler(quick):
    return CropSampler(
        open_dataset(quick["data"]).samples,
        load_recipe(TrainOptions(), YoloDetector),
        Scaling(imgsz=64),
        0,
    )


def test_the_loading_process_gives_the_same_batches(sampler):
    with closing(load_batches(sampler, 5, 4, 3, on_cpu=False)) as batches:
        for number, batch in enumerate(islice(batches, 6), start=5):
            assert np.array_equal(batch.images, sampler.batch(number, 4).images)
            assert np.array_equal(batch.instances.boxes, sampler.batch(number, 4).instances.boxes)
            assert np.array_equal(batch.ignored, sampler.batch(number, 4).ignored)


def test_the_loading_process_passes_on_a_bad_image(sampler):
    for sample in sampler.images.samples:
        sample.path.write_bytes(b"")
    with pytest.raises(kcfs.UsageError, match=r"scene\d.png: the file is empty"):
        next(load_batches(sampler, 0, 4, 1, on_cpu=False))


@pytest.mark.parametrize(
    ("views", "free", "size"),
    [
        (100_000, 80 * GIB, 64),
        (100_000, 3 * GIB, 8),
        (1200, 80 * GIB, 32),
        (40, 80 * GIB, 16),
        (40, 0, 1),
    ],
)
def test_the_batch_fits_memory_and_the_dataset(views, free, size):
    assert fitting_batch_size(views, GIB // 8, free) == size


def test_the_memory_of_a_view_is_what_its_layers_keep(quick):
    maps = 8 * 32**2 + 16 * (
        16**2 + 8**2 + 4**2
    )  # each kept before and after BatchNorm, and after SiLU
    assert bytes_per_crop(kcfs.build(quick["cfg"]), 64, torch.bfloat16) == 2 * (
        3 * 64**2 + 3 * maps
    )


def test_compiling_takes_the_whole_network_once(quick, monkeypatch):
    graphs, compile_ = [], torch.compile

    def backend(graph, _inputs):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(
        torch, "compile", lambda run: compile_(run, backend=backend, fullgraph=True)
    )
    run = kcfs.train(**quick, compile=True)
    assert len(graphs) == 1
    assert len(kcfs.load(run.weights)(np.zeros((64, 64, 3), np.uint8))) == 1
