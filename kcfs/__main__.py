"""Runs the `kcfs` command as `python -m kcfs`."""

from kcfs.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
