"""Training tiles, cut once and kept outside the data folder.

Each scene has a folder for each way of tiling it, holding one zip of tiles and their labels.
The zip is named after the state of the image and its labels, and takes that name only when whole.
"""

import hashlib
import io
import logging
import os
import zipfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock
from loky import cpu_count
from tqdm import tqdm

from jdet_ses.config.data import DotaConfig
from jdet_ses.data.images import read_image
from jdet_ses.data.tile_codec import decode_tile, encode_tile
from jdet_ses.data.tiling import clip_annotations, cut_tiles
from jdet_ses.errors import DataError
from jdet_ses.files import cache_dir, replacing
from jdet_ses.geometry.boxes import polygons_to_boxes
from jdet_ses.structures import Annotations

logger = logging.getLogger(__name__)

_FORMAT = 2  # Raise this when the tiling rules or the zip's content change.
_LABELS = "labels.npz"
_MOST_THREADS = 8  # Each holds a whole scene in memory.
_LEAST_SIDE = 0.1  # Box targets take the logarithm of each side.


@dataclass(frozen=True)
class CachedScene:
    """The stored tiles of one scene, and the objects in them that can be trained on.

    Tile i owns rows starts[i]:starts[i + 1] of polygons (M, 8) and of labels (M,), which index
    class_names. `omitted` counts the tiles without objects that were not stored.
    """

    archive: Path
    starts: np.ndarray
    polygons: np.ndarray
    labels: np.ndarray
    class_names: tuple[str, ...]
    omitted: int

    def __len__(self) -> int:
        return len(self.starts) - 1

    def rows(self, tile: int) -> slice:
        return slice(self.starts[tile], self.starts[tile + 1])

    def labels_among(self, class_names: tuple[str, ...]) -> np.ndarray:
        """The labels as indices into a whole data set's classes."""
        indices = [class_names.index(name) for name in self.class_names]
        return np.array(indices, np.int32)[self.labels]

    def read_tile(self, tile: int) -> np.ndarray:
        return decode_tile(_read_member(self.archive, f"{tile}.zst"))


def tile_cache_dir() -> Path:
    if chosen := os.environ.get("JDET_SES_TILES"):
        return Path(chosen).absolute()
    return cache_dir() / "tiles"


def cache_scenes(
    scenes: Sequence[tuple[Path, Annotations]], config: DotaConfig
) -> list[CachedScene]:
    """The tiles of each (image, annotations), cutting those that the cache lacks."""
    archives = [_archive_path(image, annotations, config) for image, annotations in scenes]
    missing = [index for index, archive in enumerate(archives) if not archive.is_file()]

    def store(index: int) -> None:
        _store(*scenes[index], config, archives[index])

    if missing:
        logger.info("Cutting %d scenes into tiles, kept in %s", len(missing), tile_cache_dir())
        # Threads suffice, because OpenCV releases the interpreter's lock.
        pool = ThreadPoolExecutor(min(cpu_count(), _MOST_THREADS))
        try:
            with tqdm(total=len(missing), desc="Cutting tiles", unit="scene") as bar:
                for _ in pool.map(store, missing):
                    bar.update()
        finally:
            pool.shutdown(cancel_futures=True)
    return [_load(archive) for archive in archives]


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def scene_state(image: Path, annotations: Annotations) -> str:
    """A digest that changes when a scene's image or labels do."""
    try:
        status = image.stat()
    except OSError as error:
        raise DataError(f"{image}: cannot read this image: {error.strerror}.") from error
    return _digest(
        status.st_size,
        status.st_mtime_ns,
        annotations.polygons.tobytes(),
        annotations.names,
        annotations.difficult.tolist(),
    )


def _archive_path(image: Path, annotations: Annotations, config: DotaConfig) -> Path:
    state = scene_state(image, annotations)
    keeps_empty = config.empty_tiles == "keep"
    tiling = _digest(_FORMAT, config.overlap_pixels, config.scales, keeps_empty)
    scene = _digest(str(image.parent.resolve() / image.name))
    return tile_cache_dir() / f"{config.tile_size}px-{tiling}" / scene / f"{state}.zip"


def _store(image: Path, annotations: Annotations, config: DotaConfig, archive: Path) -> None:
    try:
        archive.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(archive.parent / "lock"):
            if archive.is_file():  # another process has just cut it
                return
            for outdated_or_unfinished in archive.parent.glob("*.zip"):
                outdated_or_unfinished.unlink()
            pixels = read_image(image)
            with replacing(archive) as scratch, zipfile.ZipFile(scratch, "w") as members:
                _write_tiles(pixels, annotations, config, members)
    except OSError as error:
        raise DataError(
            f"{archive.parent}: cannot store the tiles of {image}: {error.strerror}. "
            "Set JDET_SES_TILES to a writable folder with enough room."
        ) from error


def _write_tiles(
    image: np.ndarray, annotations: Annotations, config: DotaConfig, members: zipfile.ZipFile
) -> None:
    starts, omitted = [0], 0
    polygons = [np.empty((0, 8))]
    names: list[str] = []
    for tile in cut_tiles(image, config):
        objects = clip_annotations(annotations, tile)
        short_sides = polygons_to_boxes(objects.polygons)[:, 3]
        trainable = np.flatnonzero((objects.difficult == 0) & (short_sides >= _LEAST_SIDE))
        if len(trainable) == 0 and config.empty_tiles != "keep":
            omitted += 1
            continue
        members.writestr(f"{len(starts) - 1}.zst", encode_tile(tile.image))
        polygons.append(objects.polygons[trainable])
        names.extend(objects.names[index] for index in trainable)
        starts.append(len(names))

    class_names, labels = np.unique(np.array(names, str), return_inverse=True)
    with members.open(_LABELS, "w") as member:
        np.savez(
            member,
            starts=starts,
            polygons=np.concatenate(polygons),
            labels=labels.astype(np.int32),
            class_names=class_names,
            omitted=omitted,
        )


def _load(archive: Path) -> CachedScene:
    with np.load(io.BytesIO(_read_member(archive, _LABELS))) as stored:
        return CachedScene(
            archive,
            stored["starts"],
            stored["polygons"],
            stored["labels"],
            tuple(stored["class_names"].tolist()),
            int(stored["omitted"]),
        )


def _read_member(archive: Path, name: str) -> bytes:
    try:
        with zipfile.ZipFile(archive) as members:
            return members.read(name)
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        raise DataError(
            f"{archive}: these cached tiles are damaged or gone ({error}). "
            f"Delete {archive.parent} and run again to cut them afresh."
        ) from error
