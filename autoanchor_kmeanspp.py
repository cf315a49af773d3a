"""Fits anchors by K-means++. The same as `kcfs anchors`."""

import sys

from kcfs.cli import main

if __name__ == "__main__":
    sys.exit(main(["anchors", *sys.argv[1:]]))
