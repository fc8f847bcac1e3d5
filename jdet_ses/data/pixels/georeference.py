"""From a raster's pixels to the map and the ground, in float64."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyproj
from pyproj.exceptions import ProjError

from jdet_ses.data.pixels.raster_files import raster_info
from jdet_ses.errors import DataError

WGS84 = pyproj.CRS("OGC:CRS84")  # longitude first

_ELLIPSOID = pyproj.Geod(ellps="WGS84")


class Sizes(NamedTuple):
    """Each (K,): metres, and the long axis in degrees clockwise from true north, in [0, 180)."""

    length: np.ndarray
    width: np.ndarray
    bearing: np.ndarray


class Georeference:
    """Refuses a raster that has no place on the Earth."""

    def __init__(self, path: Path) -> None:
        info = raster_info(path)
        if info.transform is None or info.crs is None:
            lacking = "geotransform" if info.transform is None else "coordinate reference system"
            raise DataError(
                f"{path}: has no {lacking}, so its detections have no place on a map. Give it one "
                "with `gdal_edit`, or with `gdalwarp` if it has control points or RPCs. Or write "
                "pixel coordinates, to a folder or a .zip."
            )
        self._path, self._matrix = path, np.reshape(info.transform[:6], (2, 3))
        self.crs = _flat_crs(info.crs.to_wkt(version="WKT2_2019"))
        self.to_map(np.array([info.width, info.height]) / 2, WGS84)

    def to_map(self, points: np.ndarray, crs: pyproj.CRS) -> np.ndarray:
        """(…, 2) pixels -> (…, 2) coordinates, with the easting or longitude first."""
        placed = points.astype(np.float64) @ self._matrix[:, :2].T + self._matrix[:, 2]
        if crs == self.crs:
            return placed
        try:
            convert = _transformer(self.crs, crs).transform
            x, y = convert(placed[..., 0], placed[..., 1], errcheck=True)
            if crs.is_geographic and (np.abs(y) > 100).any():  # PROJ lets these through unchanged
                raise ProjError("no such latitude")
        except ProjError as error:
            raise DataError(
                f"{self._path}: its coordinates in {self.crs.name} cannot be converted to "
                f"{crs.name} ({error}). Correct its coordinate reference system with `gdal_edit "
                "-a_srs`, or write pixel coordinates, to a folder or a .zip."
            ) from error
        return np.stack([x, y], axis=-1)

    def sizes(self, polygons: np.ndarray) -> Sizes:
        """Of (K, 8) polygons in pixels, on the ellipsoid, so that no projection distorts them.

        The length is the longer line between opposite edges' middles. The width is at right angles.
        """
        corners = polygons.reshape(-1, 4, 2)
        placed = self.to_map(np.hstack([corners, corners.mean(axis=1, keepdims=True)]), WGS84)
        ends, centres = placed[:, :4].reshape(-1, 2), placed[:, 4].repeat(4, axis=0)
        azimuths, _, distances = _ELLIPSOID.inv(*centres.T, *ends.T)
        # Metres from the centre, as north + i east, so that an angle is a bearing.
        a, b, c, d = (distances * np.exp(1j * np.radians(azimuths))).reshape(-1, 4).T
        first, second = (b + c - a - d) / 2, (c + d - a - b) / 2
        axis = np.where(np.abs(first) >= np.abs(second), first, second)
        length, area = np.abs(axis), np.abs((first.conj() * second).imag)
        bearing = np.angle(axis, deg=True).round(4) % 180
        return Sizes(length, area / np.maximum(length, np.finfo(float).tiny), bearing)


# Thousands of images may share one CRS, and each of these takes milliseconds and memory to make.
@lru_cache
def _flat_crs(wkt: str) -> pyproj.CRS:
    return pyproj.CRS.from_wkt(wkt).to_2d()


@lru_cache
def _transformer(source: pyproj.CRS, target: pyproj.CRS) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(source, target, always_xy=True)
