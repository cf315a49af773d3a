"""Network blocks, and the parser that joins them as a model YAML says."""

from kcfs.nn import attention, blocks, fusion

__all__ = ["attention", "blocks", "fusion"]  # importing them registers their modules
