"""NumPy boxes, polygons and tile windows. `boxes` states the one angle convention."""
