"""Cutting scenes and their labels into tiles, by the DOTA devkit's rules."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from jdet_ses.config.data import DotaConfig
from jdet_ses.geometry.windows import tile_origins
from jdet_ses.structures import Annotations

CUT_FLAG = 2
# An object keeps its own flag when more than this share of its area lies in the tile.
_WHOLE_ENOUGH = 0.7
_LEAST_AREA = 1e-6


@dataclass(frozen=True)
class Tile:
    """A square of a resized scene. Its point p is the scene's (p + (left, top)) / scale.

    image: (tile_size, tile_size, 3) uint8, black beyond the scene's `width` and `height` in it.
    """

    image: np.ndarray
    scale: float
    left: int
    top: int
    width: int
    height: int


def cut_tiles(image: np.ndarray, config: DotaConfig) -> Iterator[Tile]:
    """The tiles of a scene at each of the config's scales."""
    size = config.tile_size
    for scale in config.scales:
        resized = _rescale(image, scale)
        for left, top in tile_origins(
            resized.shape[1], resized.shape[0], size, config.overlap_pixels
        ):
            window = resized[top : top + size, left : left + size]
            height, width = window.shape[:2]
            padded = np.zeros((size, size, 3), np.uint8)
            padded[:height, :width] = window
            yield Tile(padded, scale, left, top, width, height)


def clip_annotations(annotations: Annotations, tile: Tile) -> Annotations:
    """A scene's objects as they appear in one of its tiles, in the tile's pixels.

    Objects wholly inside are unchanged. The others become the part inside, flagged `CUT_FLAG`
    unless that is over 70% of them, and are dropped if that part has neither four nor five
    corners. Objects without area are dropped.
    """
    quads = annotations.polygons.reshape(-1, 4, 2) * tile.scale - (tile.left, tile.top)
    extent = (tile.width, tile.height)
    near = np.flatnonzero(((quads.max(axis=1) > 0) & (quads.min(axis=1) < extent)).all(axis=1))
    quads = _untangle(quads[near])
    flags = annotations.difficult[near]

    areas = np.abs(_signed_areas(quads))
    crossing = ((quads < 0) | (quads > extent)).any(axis=(1, 2))
    cut = np.flatnonzero(crossing & (areas > _LEAST_AREA))
    window = shapely.box(0, 0, *extent)
    parts = shapely.intersection(shapely.make_valid(shapely.polygons(quads[cut])), window)
    flags[cut[shapely.area(parts) / areas[cut] <= _WHOLE_ENOUGH]] = CUT_FLAG
    quads[cut] = _align_corners(_as_quads(parts), quads[cut]).clip(1, len(tile.image))

    kept = np.abs(_signed_areas(quads)) > _LEAST_AREA
    names = tuple(annotations.names[index] for index in near[kept])
    return Annotations(quads[kept].reshape(-1, 8), names, flags[kept])


def _rescale(image: np.ndarray, scale: float) -> np.ndarray:
    if scale == 1:
        return image
    least = math.ceil(1 / scale)  # OpenCV refuses to resize to nothing
    bottom, right = (max(least - side, 0) for side in image.shape[:2])
    if bottom or right:
        image = np.pad(image, ((0, bottom), (0, right), (0, 0)))
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)


def _signed_areas(quads: np.ndarray) -> np.ndarray:
    """(N, 4, 2) -> (N,), positive for corners that run clockwise on screen."""
    first, second = quads[:, 2] - quads[:, 0], quads[:, 3] - quads[:, 1]
    return (first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]) / 2


def _untangle(quads: np.ndarray) -> np.ndarray:
    """Put in clockwise order the corners of those quadrilaterals whose edges cross."""
    offsets = quads - quads.mean(axis=1, keepdims=True)
    order = np.argsort(np.arctan2(offsets[..., 1], offsets[..., 0]), axis=1)
    order[shapely.is_valid(shapely.polygons(quads))] = np.arange(4)
    return np.take_along_axis(quads, order[..., None], axis=1)


def _as_quads(parts: np.ndarray) -> np.ndarray:
    """(N,) geometries -> (N, 4, 2); zeros unless a part is one polygon of four or five corners."""
    rings = shapely.get_exterior_ring(parts)
    corners = shapely.get_num_coordinates(rings) - 1
    quads = np.zeros((len(parts), 4, 2))
    quads[corners == 4] = shapely.get_coordinates(rings[corners == 4]).reshape(-1, 5, 2)[:, :4]

    closed = shapely.get_coordinates(rings[corners == 5]).reshape(-1, 6, 2)
    shortest = np.linalg.norm(np.diff(closed, axis=1), axis=2).argmin(axis=1)
    order = (shortest[:, None] + np.arange(5)) % 5
    pentagons = np.take_along_axis(closed, order[..., None], axis=1)
    pentagons[:, 1] = pentagons[:, :2].mean(axis=1)
    quads[corners == 5] = pentagons[:, 1:]
    return quads


def _align_corners(quads: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """Give each quadrilateral its original's direction, and the first corner that fits best."""
    opposed = _signed_areas(quads) * _signed_areas(originals) < 0
    quads = np.where(opposed[:, None, None], quads[:, ::-1], quads)
    starts = np.stack([np.roll(quads, -start, axis=1) for start in range(4)])
    best = ((starts - originals) ** 2).sum(axis=(2, 3)).argmin(axis=0)
    return starts[best, np.arange(len(quads))]
