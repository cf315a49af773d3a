"""Finds objects in images. The same as `kcfs detect`."""

import sys

from kcfs.cli import main

if __name__ == "__main__":
    sys.exit(main(["detect", *sys.argv[1:]]))
