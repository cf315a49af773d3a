"""`kcfs train`"""

from kcfs.support.allocator import keep_freed_memory
from kcfs.training.options import TrainOptions
from kcfs.training.train import train

OPTIONS = TrainOptions


def run(options: TrainOptions, started: float) -> int:
    keep_freed_memory()
    train(options, started)
    return 0
