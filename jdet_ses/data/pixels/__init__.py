"""Image files and rasters, whole or by windows, and their place on the map."""
