"""Image files through GDAL: their size and place on the map, and their raw values by windows.

GDAL can follow a file to other files and to URLs. So a file is opened only with the driver that
its first bytes name, and its neighbours are seen only for georeferencing, never for pixels.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jdet_ses.data.pixels.image_headers import Header, read_header, undecodable
from jdet_ses.errors import DataError
from jdet_ses.structures import Window

MOST_PIXELS = 2**30  # decoded at once; OpenCV's own limit
MOST_SIDE = 2**21
_CACHE_BYTES = 128 << 20  # GDAL's own default is 5% of the machine's memory

Bands = tuple[int, int, int]


@dataclass(frozen=True)
class RasterInfo:
    """An image as a viewer shows it, with any orientation applied.

    transform: an `affine.Affine` from pixels, whose corners are whole numbers, to `crs`, a
    `rasterio.crs.CRS`. Either is None if the file lacks it. colours: each band's role, such as
    "red", "gray", "alpha" or "undefined". nodata: the value that marks missing pixels.
    """

    width: int
    height: int
    bands: int
    dtype: np.dtype
    transform: Any
    crs: Any
    colours: tuple[str, ...]
    nodata: float | None

    @property
    def extent(self) -> Window:
        return Window(0, 0, self.width, self.height)


def raster_info(path: Path) -> RasterInfo:
    """Any supported image's header, with its world file and .aux.xml if it has them."""
    from rasterio import Affine

    header = read_header(path)
    with _dataset(path, header, "TRUE") as dataset:
        width, height = dataset.width, dataset.height
        if header.orientation.transposed:
            width, height = height, width
        _check(path, header, dataset)
        transform = None
        if not (dataset.transform.is_identity or dataset.transform.is_degenerate):
            stored = np.reshape(dataset.transform[:9], (3, 3))
            turn = np.vstack([header.orientation.to_stored(width, height), (0, 0, 1)])
            transform = Affine(*(stored @ turn)[:2].ravel().tolist())
        return RasterInfo(
            width,
            height,
            dataset.count,
            np.dtype(dataset.dtypes[0]),
            transform,
            dataset.crs or None,
            tuple(role.name for role in dataset.colorinterp),
            dataset.nodata,
        )


class RasterFile:
    """An open raster, for one thread at a time."""

    def __init__(self, path: Path, header: Header, dataset: Any) -> None:
        from rasterio.enums import MaskFlags

        self.path, self.info = path, raster_info(path)
        self._orientation, self._dataset = header.orientation, dataset
        self._has_mask = MaskFlags.per_dataset in dataset.mask_flag_enums[0]
        self.has_gaps = self._has_mask or self.info.nodata is not None
        self.block_height = dataset.block_shapes[0][header.orientation.transposed]
        self._palette = None
        if self.info.colours[0] == "palette" and self.info.dtype == np.uint8:
            colours = dataset.colormap(1)
            self._palette = np.array([colours.get(i, (0,) * 3)[:3] for i in range(256)], np.uint8)
        elif dataset.get_tag_item("MINISWHITE", "IMAGE_STRUCTURE") and self.info.dtype == np.uint8:
            self._palette = np.arange(256, dtype=np.uint8)[::-1, None].repeat(3, axis=1)

    def read(
        self, bands: Bands, window: Window, size: tuple[int, int] | None = None, mean: bool = False
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """A window's (H, W, 3) values, and which of them are (H, W) missing, if any can be.

        A `size` of (width, height) shrinks it, by picking pixels or by their `mean`.
        """
        import rasterio
        from rasterio.enums import Resampling

        info, orientation = self.info, self._orientation
        width, height = size or window[2:]
        shape = (width, height) if orientation.transposed else (height, width)
        place = rasterio.windows.Window(*orientation.stored_window(window, info.width, info.height))
        distinct = bands[:1] if len(set(bands)) == 1 else bands
        values = np.empty((*shape, len(distinct)), info.dtype)
        how = Resampling.average if mean and self._palette is None else Resampling.nearest
        missing = None
        with _decoding(self.path), rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES):
            planes = values.transpose(2, 0, 1)
            self._dataset.read(distinct, out=planes, window=place, resampling=how)
            if self._has_mask:
                missing = self._dataset.read_masks(1, out_shape=shape, window=place) == 0
        # In 8 bits the nodata value is also a colour, such as a white roof's, so it stays.
        if info.dtype != np.uint8 and (info.nodata is not None or info.dtype.kind == "f"):
            absent = np.logical_and.reduce([plane == info.nodata for plane in planes])
            absent |= np.logical_or.reduce([~np.isfinite(plane) for plane in planes])
            missing = absent if missing is None else missing | absent
        if self._palette is not None:
            values = self._palette[values[..., 0]]
        elif len(distinct) == 1:
            values = values.repeat(3, axis=2)
        return orientation.shown(values), None if missing is None else orientation.shown(missing)


@contextmanager
def open_raster(path: Path) -> Iterator[RasterFile]:
    header = read_header(path)
    with _dataset(path, header, "EMPTY_DIR") as dataset:
        if dataset.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):
            raise DataError(
                f"{path}: names another file as its overviews, and such references are never "
                "followed. Save it without its OVERVIEW_FILE metadata."
            )
        yield RasterFile(path, header, dataset)


def check_whole(path: Path, width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise DataError(
            f"{path}: decoding it takes {width:,} × {height:,} pixels at once, and the limit is "
            f"{MOST_PIXELS:,}. Detectors read a tiled TIFF by windows, so convert it: "
            "`gdal_translate -co TILED=YES -co BIGTIFF=YES`."
        )


@contextmanager
def _dataset(path: Path, header: Header, neighbours: str) -> Iterator[Any]:
    """`neighbours` is "EMPTY_DIR" to hide them, or "TRUE" to find them without listing a folder."""
    import rasterio

    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    with _decoding(path), rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN=neighbours):
        dataset = rasterio.open(path.absolute(), driver=header.driver)
    try:
        yield dataset
    finally:
        dataset.close()


@contextmanager
def _decoding(path: Path) -> Iterator[None]:
    from rasterio.errors import RasterioError

    try:
        yield
    except RasterioError as error:
        raise undecodable(path) from error


def _check(path: Path, header: Header, dataset: Any) -> None:
    if max(dataset.shape) > MOST_SIDE:
        raise DataError(
            f"{path}: is {dataset.width:,} × {dataset.height:,} pixels, and the limit is "
            f"{MOST_SIDE:,} a side. Split it."
        )
    if dataset.dtypes[0].startswith("complex"):
        raise DataError(f"{path}: its pixels are complex numbers. Save their amplitude instead.")
    if header.driver == "GTiff":
        rows, columns = dataset.block_shapes[0]
        check_whole(path, columns, rows)
        # A file that was cut short has lost its last block, which a prediction would reach last.
        last = f"{(dataset.width - 1) // columns}_{(dataset.height - 1) // rows}"
        start, length = (
            int(dataset.get_tag_item(f"BLOCK_{item}_{last}", "TIFF", dataset.count) or 0)
            for item in ("OFFSET", "SIZE")
        )
        if start + length > path.stat().st_size:
            raise undecodable(path)
