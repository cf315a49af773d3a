"""Reading and writing images, rasters, vector layers and video."""
