"""Pixels and places: image files, rasters and map layers."""
