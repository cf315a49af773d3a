"""TIFF, JPEG 2000 and VRT files, read through GDAL."""
