"""GeoPackage, shapefile and GeoJSON layers."""
