"""Trains a detector. The same as `kcfs train`."""

import sys

from kcfs.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
