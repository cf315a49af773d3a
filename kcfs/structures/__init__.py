"""Boxes, instances and windows: the types that all other packages share."""
