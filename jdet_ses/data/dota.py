"""Data sets in DOTA's layout: ROOT/<split>/images and ROOT/<split>/labelTxt."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jdet_ses.config.data import DotaConfig
from jdet_ses.data.augment import flip, rotate
from jdet_ses.data.balancing import repeat_counts
from jdet_ses.data.dota_labels import classes_of, label_files, read_labels
from jdet_ses.data.images import IMAGE_SUFFIXES, image_files
from jdet_ses.data.tile_cache import cache_scenes
from jdet_ses.errors import DataError
from jdet_ses.structures import Annotations, Sample

logger = logging.getLogger(__name__)

_MOST_DRAWS = 10


@dataclass(frozen=True)
class Scene:
    """One whole image and its objects."""

    name: str
    image: Path
    annotations: Annotations


def read_split(root: Path, split: str) -> list[Scene]:
    """The scenes of one split, in order of name. Images are listed but not opened."""
    image_folder, label_folder = root / split / "images", root / split / "labelTxt"
    for folder in (root, root / split, image_folder, label_folder):
        if not folder.is_dir():
            raise DataError(
                f"{folder}: no such folder. A data set in DOTA's layout has {split}/images and "
                f"{split}/labelTxt under its root, given here as {root}."
            )
    images = image_files(image_folder)
    if not images:
        raise DataError(
            f"{image_folder}: found no images. Put {', '.join(IMAGE_SUFFIXES)} files directly "
            "in this folder."
        )
    labels = label_files(label_folder)
    if unlabelled := sorted(images.keys() - labels.keys()):
        raise DataError(
            f"{images[unlabelled[0]]}: there is no {unlabelled[0]}.txt in {label_folder}"
            f"{_and_others(unlabelled)}. Give an image without objects an empty label file."
        )
    if orphans := sorted(labels.keys() - images.keys()):
        raise DataError(
            f"{labels[orphans[0]]}: there is no image named {orphans[0]} in {image_folder}"
            f"{_and_others(orphans)}. Add the image or remove the label file."
        )
    return [Scene(name, images[name], read_labels(labels[name])) for name in sorted(images)]


def _and_others(names: list[str]) -> str:
    return f" ({len(names)} are missing in all)" if len(names) > 1 else ""


class DotaTiles:
    """The augmented tiles of the training splits. Building it cuts any that are not cached."""

    def __init__(self, root: Path, config: DotaConfig) -> None:
        self._config = config
        scenes = [scene for split in config.train_splits for scene in read_split(root, split)]
        splits = ", ".join(str(root / split) for split in config.train_splits)
        self.class_names = classes_of({str(scene.image): scene.annotations for scene in scenes})
        if not self.class_names:
            raise DataError(
                f"{splits}: the label files hold no objects, so there is nothing to learn. "
                "Label some, or choose other splits with data.train_splits."
            )
        self._scenes = cache_scenes([(scene.image, scene.annotations) for scene in scenes], config)
        self._labels = [scene.labels_among(self.class_names) for scene in self._scenes]

        occupied, empty, classes = [], [], []
        for number, scene in enumerate(self._scenes):
            for tile in range(len(scene)):
                if present := set(self._labels[number][scene.rows(tile)].tolist()):
                    occupied.append((number, tile))
                    classes.append(present)
                else:
                    empty.append((number, tile))
        if not occupied:
            raise DataError(
                f"{splits}: no tile holds an object to train on. Every object is marked difficult, "
                "has no area, lies outside its image or is too large for a tile. Check that the "
                "coordinates are pixels, or raise data.tile_size, or lower data.scales."
            )

        # An epoch is the tiles with objects, then the empty ones kept, then the redrawn ones.
        counts = repeat_counts(classes, self.class_names, config)
        repeated = np.repeat(occupied, counts, axis=0)
        self._occupied = len(repeated)
        self._tiles = np.concatenate([repeated, np.array(empty, int).reshape(-1, 2)])
        omitted = sum(scene.omitted for scene in self._scenes)
        self._length = len(self._tiles) + (omitted if config.empty_tiles == "redraw" else 0)
        logger.info(
            "%d scenes give %d tiles with objects and %d without; an epoch has %d",
            len(scenes),
            len(occupied),
            len(empty) + omitted,
            self._length,
        )

    def __len__(self) -> int:
        return self._length

    def digest(self) -> str:
        """Identifies the classes and the tiles' objects, wherever the data set lies."""
        digest = hashlib.sha256(repr(self.class_names).encode())
        for scene, labels in zip(self._scenes, self._labels, strict=True):
            for array in (scene.starts, scene.polygons.round(2), labels):
                digest.update(array.tobytes())
        return digest.hexdigest()

    def sample(self, index: int, rng: np.random.Generator) -> Sample:
        """One tile, flipped and then turned at random.

        If turning it loses every object another is drawn, unless empty tiles are kept.
        """
        if not 0 <= index < self._length:
            raise IndexError(f"tile {index} of {self._length}")
        config = self._config
        if index >= len(self._tiles):
            index = int(rng.integers(self._occupied))
        for _ in range(_MOST_DRAWS):
            upright = self._read(index)
            if rng.random() < config.flip:
                upright = flip(upright)
            if rng.random() >= config.rotate:
                break
            turned = rotate(upright, rng.choice(config.angles))
            if len(turned.labels) or config.empty_tiles == "keep":
                return turned
            index = int(rng.integers(self._occupied))
        return upright

    def _read(self, index: int) -> Sample:
        number, tile = self._tiles[index]
        scene = self._scenes[number]
        rows = scene.rows(tile)
        return Sample(
            scene.read_tile(tile), self._labels[number][rows].copy(), scene.polygons[rows].copy()
        )
