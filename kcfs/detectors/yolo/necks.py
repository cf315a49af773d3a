"""The necks that KCFS compares (§3.3, §3.4), as rows of a model YAML."""

from collections.abc import Mapping
from typing import Any

# For each neck, whether it fuses as BiFPN does, and the strides of its outputs.
NECKS = {
    "PANet": (False, (8, 16, 32)),
    "BiFPN": (True, (8, 16, 32)),
    "PANet+P2": (False, (4, 8, 16, 32)),
    "BiFPN+P2": (True, (4, 8, 16, 32)),
}
_WIDTH_PER_STRIDE = 32


def neck_rows(name: str, taps: Mapping[int, int], first: int) -> list[list[Any]]:
    """Generates a neck's YAML rows, numbered from `first` and ending in `Detect`.

    `taps` gives the backbone's row at each stride.
    """
    bifpn, strides = NECKS[name]
    rows: list[list[Any]] = []

    def add(sources: int | list[int], module: str, args: list[Any], repeats: int = 1) -> int:
        rows.append([sources, repeats, module, args])
        return first + len(rows) - 1

    def fuse(others: list[int], stride: int) -> int:
        add([-1, *others], *(("WeightedConcat", []) if bifpn else ("Concat", [1])))
        return add(-1, "C3", [stride * _WIDTH_PER_STRIDE, False], repeats=1 if stride == 4 else 3)

    laterals = {}
    for stride in strides[-2::-1]:
        laterals[2 * stride] = add(-1, "Conv", [stride * _WIDTH_PER_STRIDE, 1, 1])
        add(-1, "nn.Upsample", ["None", 2, "nearest"])
        outputs = [fuse([taps[stride]], stride)]
    for stride in strides[1:]:
        add(-1, "Conv", [stride * _WIDTH_PER_STRIDE // 2, 3, 2])
        shortcut = [taps[stride]] if bifpn and stride != strides[-1] else []
        outputs.append(fuse([laterals[stride], *shortcut], stride))
    add(outputs, "Detect", ["nc", "anchors"])
    return rows
