"""Turns a trained checkpoint into the shipped one: 16-bit weights, and no paths of this machine.

python utils/ship_weights.py runs/train/exp/weights/best.pt
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import kcfs
from kcfs.checkpoint.metadata import SHIPPED_WEIGHTS
from kcfs.checkpoint.weights import load_checkpoint, save_checkpoint
from kcfs.support.files import MIB
from kcfs.training.options import TrainOptions

MAX_BYTES = 16 * MIB


def main() -> None:
    """Writes the shipped checkpoint, and fails if it is over `MAX_BYTES`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    checkpoint = load_checkpoint(path := parser.parse_args().checkpoint)
    if checkpoint.confidence is None:  # one from within a run that did not validate
        with tempfile.TemporaryDirectory() as folder:
            metrics = kcfs.validate(weights=path, project=folder, noplots=True).metrics
        checkpoint = replace(checkpoint, confidence=metrics["confidence"])
    # Statistics can pass the range of 16 bits, and are a small part of the file.
    weights = {
        name: tensor.half() if tensor.ndim == 4 else tensor
        for name, tensor in checkpoint.weights.items()
    }
    names = {
        key: Path(path).name
        for key in ("cfg", "hyp", "weights")
        if (path := checkpoint.options[key])
    }
    places = {key: getattr(TrainOptions, key) for key in ("data_root", "project", "name")}
    shipped = replace(
        checkpoint, weights=weights, options=checkpoint.options | names | places, training=None
    )
    save_checkpoint(shipped, SHIPPED_WEIGHTS)
    size = SHIPPED_WEIGHTS.stat().st_size
    print(f"{SHIPPED_WEIGHTS}: {size / MIB:.1f} MiB")
    if size > MAX_BYTES:
        raise SystemExit(f"That is over the limit of {MAX_BYTES // MIB} MiB.")


if __name__ == "__main__":
    main()
