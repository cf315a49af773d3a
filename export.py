"""Writes a model as ONNX or OpenVINO. The same as `kcfs export`."""

import sys

from kcfs.cli import main

if __name__ == "__main__":
    sys.exit(main(["export", *sys.argv[1:]]))
