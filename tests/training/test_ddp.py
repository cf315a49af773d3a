import json
import os
import socket
import subprocess
import sys

import pytest
import torch

import kcfs
from tests.helpers import ROOT, scenes, write, write_dataset

# Trains as `kcfs train` does, and notes what this rank ended with and which images it read.
WATCHED = """
import json, os, signal, sys, time
import torch
from kcfs.cli import main
from kcfs.inference.predictor import Predictor
from kcfs.training.step import TrainStep

rank, trouble = os.environ.get("RANK", "alone"), os.environ.get("TROUBLE")
run, stream, seen = TrainStep.run, Predictor.stream, {"crops": [], "validated": []}

def watched_run(self, batch, *rest):
    if rank == "1" and self.updates == 3 and trouble:
        os.kill(os.getpid(), getattr(signal, trouble))
    time.sleep(0.01 * (rank == "1"))
    losses = run(self, batch, *rest)
    seen["crops"] += [int(crop.sum()) for crop in batch.images]
    seen["weights"] = [self.detector.state_dict(), self.ema.module.state_dict()]
    return losses

def watched_stream(self, paths, *rest, **named):
    paths = list(paths)
    seen["validated"] += [file.path.name for file in paths]
    return stream(self, paths, *rest, **named)

TrainStep.run, Predictor.stream = watched_run, watched_stream
status = main(sys.argv[1:])
torch.save(seen, f"rank{rank}.pt")
sys.exit(status)
"""
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}


@pytest.fixture
def command(quick, tmp_path):
    write_dataset(quick["data"], scenes(15))  # three of them are val, which two cannot halve
    script = write(tmp_path / "watched.py", WATCHED)
    return [
        script,
        "train",
        "--cfg",
        quick["cfg"],
        "--data",
        quick["data"],
        "--img=64",
        "--batch=4",
        "--device=cpu",
        "--noplots",
    ]


def as_two_machines(command, **variables):
    """Without torchrun, which would end the survivor itself."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = str(server.getsockname()[1])
    shared = (
        ENVIRONMENT
        | variables
        | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": "2"}
    )
    processes = [
        subprocess.Popen(
            [sys.executable, *command],
            env=shared | {"RANK": rank},
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    ]
    try:
        return [(process.communicate(timeout=120)[1], process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


def assert_ranks_agree():
    first, second = (torch.load(f"rank{rank}.pt") for rank in "01")
    for ours, theirs in zip(first["weights"], second["weights"], strict=True):
        assert all(torch.equal(ours[name], theirs[name]) for name in ours)
    return first, second


def test_two_ranks_share_the_crops_and_the_validation(command, tmp_path):
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    subprocess.run([*torchrun, *command, "--epochs=3", "--noval"], env=ENVIRONMENT, check=True)
    first, second = assert_ranks_agree()
    assert not set(first["crops"]) & set(second["crops"])
    [run] = (tmp_path / "runs/train").iterdir()
    val = [line.rpartition("/")[2] for line in (run / "splits/val.txt").read_text().split()]
    assert sorted(first["validated"] + second["validated"]) == sorted(val)
    assert (len(first["validated"]), len(second["validated"])) == (2, 1)
    together = json.loads((run / "metrics.json").read_text())
    alone = kcfs.validate(weights=run / "weights/best.pt", noplots=True).metrics
    assert together["map50"] == pytest.approx(alone["map50"], abs=1e-3)
    assert (together["images"], together["instances"]) == (3, 6)


def test_one_ranks_failure_ends_them_all(command):
    (message, status), _ = as_two_machines([*command, "--epochs=1000"], TROUBLE="SIGKILL")
    assert status == 2
    assert "another rank has failed" in message


def test_a_signal_to_one_rank_leaves_a_timed_run_that_both_resume(command):
    ends = as_two_machines([*command, "--time=0.004"], TROUBLE="SIGTERM")
    assert [status for _, status in ends] == [143, 143]
    assert [status for _, status in as_two_machines([*command[:2], "--resume"])] == [0, 0]
    assert_ranks_agree()


def test_two_ranks_share_the_files_of_a_detection(command, fitted, cli, tmp_path):
    detect = ["detect", "--weights", fitted.weights, "--source", fitted.images, "--save-csv"]
    assert [status for _, status in as_two_machines([command[0], *detect])] == [0, 0]
    seen = [torch.load(f"rank{rank}.pt")["validated"] for rank in "01"]
    assert (len(seen[0]), len({*seen[0], *seen[1]})) == (4, 8)
    cli(*detect)
    together, alone = (tmp_path / f"runs/detect/{name}/predictions.csv" for name in ("exp", "exp2"))
    assert together.read_bytes() == alone.read_bytes()
