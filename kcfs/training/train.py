"""Starting or resuming a run."""

import json
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from kcfs.checkpoint.metadata import Checkpoint
from kcfs.checkpoint.weights import load_checkpoint
from kcfs.nn.devices import select_device
from kcfs.support import distributed
from kcfs.support.errors import InputError
from kcfs.support.progress import log
from kcfs.support.run_files import RunFiles
from kcfs.support.runs import lock_run
from kcfs.training.batch_size import require_even_shares
from kcfs.training.options import TrainOptions
from kcfs.training.resume import find_last, run_folder_of, set_up_resumed_run
from kcfs.training.setup import set_up_new_run
from kcfs.training.trainer import Trainer


@distributed.process_group()
def train(options: TrainOptions, started: float | None = None) -> tuple[Path, dict[str, Any]]:
    """Runs `kcfs train`. Returns the run folder, and the content of its `metrics.json`.

    `--time` counts from `started`, a reading of `time.monotonic`, or else from now.
    """
    started = started or time.monotonic()
    device = select_device(options.device)
    if options.batch_size > 0:
        require_even_shares(options.batch_size)
    with ExitStack() as locks:
        if not options.resume:
            setup = set_up_new_run(options, device)
            _lock(setup.folder, locks)
        elif (checkpoint := _load_locked(path := find_last(options), locks)).training:
            setup = set_up_resumed_run(options, path, checkpoint)
            require_even_shares(setup.options.batch_size)
            log.info("Resuming %s", path)
        else:
            return _finished_run(path)
        trainer = Trainer(setup, select_device(setup.options.device), started)
        files = RunFiles(setup.folder, "train")
        if not options.resume:  # only now, when nothing can refuse the run any more
            distributed.on_main_process(lambda: files.clear(options, set_aside=True))
        metrics = trainer.run()
        distributed.on_main_process(files.discard_aside)
        return setup.folder, metrics


def _lock(folder: Path, locks: ExitStack) -> None:
    distributed.on_main_process(lambda: locks.enter_context(lock_run(folder, "train")))


def _load_locked(path: Path, locks: ExitStack) -> Checkpoint:
    """Loads a checkpoint, and locks its run if unfinished. A finished one may be read-only."""
    if distributed.on_main_process(lambda: bool(load_checkpoint(path).training)):
        _lock(run_folder_of(path), locks)
    return load_checkpoint(path)  # its last owner may have saved again meanwhile


def _finished_run(path: Path) -> tuple[Path, dict[str, Any]]:
    folder = run_folder_of(path)
    metrics = folder / "metrics.json"
    if path.name != "last.pt" or not metrics.is_file():
        cause = "only an unfinished run's last.pt resumes. To start from this file, use --weights."
        raise InputError(path, cause)
    log.info(
        "%s has finished. To train it further, start a new run with --weights %s", folder, path
    )
    return folder, json.loads(metrics.read_bytes())
