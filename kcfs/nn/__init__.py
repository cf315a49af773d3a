"""Network blocks, and the parser that joins them as a model YAML says."""

from kcfs.nn import attention, backbones, blocks, fusion

__all__ = ["attention", "backbones", "blocks", "fusion"]  # importing them registers their modules
