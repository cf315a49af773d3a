"""The `kcfs train` command."""

from kcfs.support.allocator import keep_freed_memory
from kcfs.training.options import TrainOptions
from kcfs.training.train import train

OPTIONS = TrainOptions


def run(options: TrainOptions, started: float) -> int:
    """Trains, and returns the exit status. `--time` counts from `started`."""
    keep_freed_memory()
    train(options, started)
    return 0
