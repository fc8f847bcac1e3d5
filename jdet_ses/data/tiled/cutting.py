"""Cutting a scene's pixels into tiles, in memory that does not grow with a raster's size.

A scene is swept in upright swaths from left to right, and each swath from the top down, with all
scales together. So only a row of tiles is held, and striped and tiled files both decode in order.
"""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import cv2
import numpy as np

from jdet_ses.config.data import DotaConfig
from jdet_ses.data.pixels.rasters import Pixels, RasterView
from jdet_ses.geometry.windows import tile_starts
from jdet_ses.structures import Window

_ROW_PIXELS = 24 << 20  # in a swath's row of tiles
_LEAST_SWATH_TILES = 4
_CUBIC_REACH = 3


@dataclass(frozen=True)
class Tile:
    """A square of a resized scene. Its point p is the scene's (p + (left, top)) / scale.

    image: (tile_size, tile_size, 3) uint8, black beyond the scene's `width` and `height` in it.
    blank: it holds nothing but nodata.
    """

    image: np.ndarray
    scale: float
    left: int
    top: int
    width: int
    height: int
    blank: bool = False


def cut_tiles(pixels: Pixels, config: DotaConfig) -> Iterator[Tile]:
    """The tiles of a scene at each of the config's scales. They may share an array's memory."""
    sweeps = [_sweep(pixels, scale, config) for scale in config.scales]
    width = swath_width(config)
    return heapq.merge(*sweeps, key=lambda t: (t.left / t.scale // width, t.top / t.scale))


def swath_width(config: DotaConfig) -> float:
    """In the scene's pixels. A tile belongs to the swath in which it starts."""
    side = config.tile_size / min(config.scales)
    return max(_ROW_PIXELS / side, _LEAST_SWATH_TILES * side)


def tile_count(pixels: Pixels, config: DotaConfig) -> int:
    return sum(
        math.prod(len(_starts(side, scale, config)) for side in pixels.shape[:2])
        for scale in config.scales
    )


def resized_side(side: int, scale: float) -> int:
    return max(round(side * scale), 1)


def _starts(side: int, scale: float, config: DotaConfig) -> list[int]:
    return tile_starts(resized_side(side, scale), config.tile_size, config.overlap_pixels)


def _sweep(pixels: Pixels, scale: float, config: DotaConfig) -> Iterator[Tile]:
    size, swath = config.tile_size, swath_width(config)
    tops, all_lefts = (_starts(side, scale, config) for side in pixels.shape[:2])
    height, width = (min(resized_side(side, scale), size) for side in pixels.shape[:2])
    has_gaps = isinstance(pixels, RasterView) and pixels.raster.has_gaps
    whole = pixels if isinstance(pixels, RasterView) else _rescale(pixels, scale)
    for _, group in groupby(all_lefts, lambda left: left / scale // swath):
        lefts = list(group)
        stop = lefts[-1] + width
        source: _Swath | np.ndarray
        source = _Swath(whole, scale, lefts[0], stop) if isinstance(whole, RasterView) else whole
        for top in tops:
            for left in lefts:
                image = source[top : top + height, left : left + width]
                blank = has_gaps and _is_flat(image[::16, ::16]) and _is_flat(image)
                if min(width, height) < size:
                    bottom, right = size - height, size - width
                    image = cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_CONSTANT)
                yield Tile(image, scale, left, top, width, height, blank)


class _Swath:
    """Some columns of a resized raster, sliced like an array but only ever further down."""

    def __init__(self, view: RasterView, scale: float, start: int, stop: int) -> None:
        self._view, self._scale = view, scale
        self._left, self._right = self._source(slice(start, stop), view.shape[1])
        self._top = 0
        self._rows = np.empty((0, self._right - self._left, 3), np.uint8)

    def __getitem__(self, place: tuple[slice, slice]) -> np.ndarray:
        rows, columns = place
        self._hold(*self._source(rows, self._view.shape[0]))
        left, right = self._source(columns, self._view.shape[1])
        part = self._rows[:, left - self._left : right - self._left]
        if self._scale == 1:
            return part.copy()  # a view would keep the whole row alive
        # The same sampling as cv2.resize of the whole scene, which aligns the pixels' edges.
        step = 1 / self._scale
        x, y = (
            (columns.start + 0.5) * step - 0.5 - left,
            (rows.start + 0.5) * step - 0.5 - self._top,
        )
        return cv2.warpAffine(
            part,
            np.array([[step, 0, x], [0, step, y]]),
            (columns.stop - columns.start, rows.stop - rows.start),
            flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )

    def _source(self, span: slice, length: int) -> tuple[int, int]:
        reach = 0 if self._scale == 1 else _CUBIC_REACH
        start, stop = math.floor(span.start / self._scale), math.ceil(span.stop / self._scale)
        return max(start - reach, 0), min(stop + reach, length)

    def _hold(self, top: int, bottom: int) -> None:
        self._rows, self._top = self._rows[top - self._top :], top
        if (held := top + len(self._rows)) < bottom:
            self._rows = self._rows.copy()  # frees the rows above
            fresh = self._view.read(Window(self._left, held, self._rows.shape[1], bottom - held))
            self._rows = np.concatenate([self._rows, fresh])


def _is_flat(image: np.ndarray) -> bool:
    return bool((image[0] == image[0, 0]).all() and (image == image[0]).all())


def _rescale(image: np.ndarray, scale: float) -> np.ndarray:
    if scale == 1:
        return image
    least = math.ceil(1 / scale)  # OpenCV refuses to resize to nothing
    bottom, right = (max(least - side, 0) for side in image.shape[:2])
    if bottom or right:
        image = np.pad(image, ((0, bottom), (0, right), (0, 0)))
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
