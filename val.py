"""Scores a detector on labelled images. The same as `kcfs val`."""

import sys

from kcfs.cli import main

if __name__ == "__main__":
    sys.exit(main(["val", *sys.argv[1:]]))
