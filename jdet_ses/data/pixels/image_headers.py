"""An image file's format and orientation, from its content.

Decoders differ, by format and by release, on whether they apply an orientation. So none is asked
to, and sizes, windows and pixels all follow the one that is read here.
"""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from jdet_ses.errors import DataError
from jdet_ses.structures import Window

_ORIENTATION_TAG = 274
_MOST_TAGS = 4096


class Orientation(NamedTuple):
    """How stored pixels become the picture that a viewer shows: transposed, and then mirrored."""

    transposed: bool = False
    mirrors_x: bool = False
    mirrors_y: bool = False

    def shown(self, stored: np.ndarray) -> np.ndarray:
        """stored: (H, W, …)."""
        if not any(self):
            return stored
        pixels = stored.swapaxes(0, 1) if self.transposed else stored
        return pixels[:: -1 if self.mirrors_y else 1, :: -1 if self.mirrors_x else 1].copy()

    def to_stored(self, width: int, height: int) -> np.ndarray:
        """The (2, 3) matrix from points of the shown picture, of this size, to stored ones."""
        x = (-1, 0, width) if self.mirrors_x else (1, 0, 0)
        y = (0, -1, height) if self.mirrors_y else (0, 1, 0)
        return np.array([y, x] if self.transposed else [x, y])

    def stored_window(self, window: Window, width: int, height: int) -> Window:
        left, top, across, down = window
        ends = self.to_stored(width, height) @ [[left, left + across], [top, top + down], [1, 1]]
        return Window(*ends.min(axis=1).tolist(), *np.ptp(ends, axis=1).tolist())


_ORIENTATIONS = {
    2: Orientation(False, True, False),
    3: Orientation(False, True, True),
    4: Orientation(False, False, True),
    5: Orientation(True, False, False),
    6: Orientation(True, True, False),
    7: Orientation(True, True, True),
    8: Orientation(True, False, True),
}


class Header(NamedTuple):
    """`driver` is GDAL's name for the format. A *picture* is 8-bit and is decoded whole."""

    driver: str
    is_picture: bool
    orientation: Orientation


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise DataError(f"{path}: cannot read this image: {error.strerror}.") from error


def undecodable(path: Path) -> DataError:
    return DataError(
        f"{path}: cannot decode this image. It is truncated, damaged, or not a PNG, JPEG, TIFF, "
        "BMP or WebP file. Replace it or remove it."
    )


def read_header(path: Path) -> Header:
    with opened(path) as file:
        return parse_header(file, path)


def parse_header(file: BinaryIO, path: Path) -> Header:
    start = file.read(32)
    if start.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        return Header("GTiff", False, _tiff_orientation(file))
    if start.startswith(b"\xff\xd8\xff"):
        return Header("JPEG", True, _exif_orientation(_jpeg_exif(file)))
    if start.startswith(b"\x89PNG\r\n\x1a\n"):
        return Header("PNG", start[24:25] != b"\x10", _exif_orientation(_png_exif(file)))
    if start.startswith(b"RIFF") and start[8:12] == b"WEBP":
        return Header("WEBP", True, _exif_orientation(_webp_exif(file)))
    if start.startswith(b"BM"):
        return Header("BMP", True, Orientation())
    raise undecodable(path)


def _jpeg_exif(file: BinaryIO) -> bytes:
    file.seek(2)
    while len(head := file.read(4)) == 4 and head[0] == 0xFF and head[1] != 0xDA:
        if head[1] == 0xFF:  # padding before a marker
            file.seek(-3, io.SEEK_CUR)
            continue
        segment = file.read(max(int.from_bytes(head[2:]) - 2, 0))
        if head[1] == 0xE1 and segment.startswith(b"Exif\0\0"):
            return segment
    return b""


def _png_exif(file: BinaryIO) -> bytes:
    file.seek(8)
    while (head := file.read(8))[4:].isalpha():
        size = int.from_bytes(head[:4])
        if head[4:] == b"eXIf":
            return file.read(min(size, 1 << 20))
        file.seek(size + 4, io.SEEK_CUR)
    return b""


def _webp_exif(file: BinaryIO) -> bytes:
    file.seek(12)
    while (head := file.read(8))[:3].isalnum():
        size = int.from_bytes(head[4:], "little")
        if head[:4] == b"EXIF":
            return file.read(min(size, 1 << 20))
        file.seek(size + size % 2, io.SEEK_CUR)
    return b""


def _exif_orientation(exif: bytes) -> Orientation:
    return _tiff_orientation(io.BytesIO(exif.removeprefix(b"Exif\0\0"))) if exif else Orientation()


def _tiff_orientation(file: BinaryIO) -> Orientation:
    """From the first directory of a TIFF, a BigTIFF or EXIF data. Viewers ignore a damaged one."""
    file.seek(0)
    start = file.read(16)
    order = "<" if start.startswith(b"II") else ">"
    # The first directory's place, its number of entries, and an entry's tag and 16-bit value.
    layouts = ("8xQ", "Q", "H10xH6x") if b"+" in start[2:4] else ("4xI", "H", "H6xH2x")
    place, count, entry = (struct.Struct(order + layout) for layout in layouts)
    try:
        file.seek(*place.unpack_from(start))
        for _ in range(min(*count.unpack(file.read(count.size)), _MOST_TAGS)):
            tag, value = entry.unpack(file.read(entry.size))
            if tag == _ORIENTATION_TAG:
                return _ORIENTATIONS.get(value, Orientation())
    except (struct.error, OverflowError, ValueError):
        pass
    return Orientation()
