"""Small generated data sets in the real layouts, for running without any data."""

from pathlib import Path

import numpy as np
import shapely

from jdet_ses.data.formats.dota_labels import write_labels
from jdet_ses.data.painting import KINDS, Kind, paint_ground, paint_object
from jdet_ses.data.pixels.images import write_image
from jdet_ses.geometry.boxes import boxes_to_polygons
from jdet_ses.structures import Annotations

_EMPTY_EVERY = 12  # Every twelfth scene has no objects.
_AREA_PER_ATTEMPT = 40**2  # One try at placing an object for this many pixels.
_GAP = 4  # The least distance between objects, in pixels.


def generate_imagenet(
    root: Path, *, train_per_class: int, val_per_class: int, size: int, seed: int
) -> None:
    """Write ROOT/{train,val}/<class>/*.png, each a square with one object near its middle."""
    for split_key, (split, count) in enumerate(
        [("train", train_per_class), ("val", val_per_class)]
    ):
        for label, (name, kind) in enumerate(KINDS.items()):
            for number in range(count):
                rng = np.random.default_rng([seed, split_key, label, number])
                image = paint_ground(size, rng)
                box = _random_box(kind, rng.uniform(0.42, 0.58, 2) * size, rng)
                box[2:4] *= min(size / 64, 1)
                paint_object(image, kind, box, rng)
                write_image(root / split / name / f"{number:05d}.png", image)


def generate_dota(root: Path, *, train_scenes: int, val_scenes: int, size: int, seed: int) -> None:
    """Write ROOT/{train,val}/{images,labelTxt}: square scenes of objects that do not touch."""
    for split_key, (split, count) in enumerate([("train", train_scenes), ("val", val_scenes)]):
        for number in range(count):
            rng = np.random.default_rng([seed, split_key, len(KINDS), number])
            image = paint_ground(size, rng)
            empty = (number + 1) % _EMPTY_EVERY == 0
            annotations = _add_objects(image, 0 if empty else size**2 // _AREA_PER_ATTEMPT, rng)
            name = f"{split}{number:04d}"
            write_image(root / split / "images" / f"{name}.png", image)
            write_labels(root / split / "labelTxt" / f"{name}.txt", annotations)


def _random_box(kind: Kind, centre: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    length = rng.uniform(*kind.lengths)
    width = length * rng.uniform(*kind.aspects)
    return np.array([*centre, length, width, rng.uniform(0, 2 * np.pi)])


def _add_objects(image: np.ndarray, attempts: int, rng: np.random.Generator) -> Annotations:
    """Paint objects wherever an attempt finds room, taking the classes in turn."""
    size, class_names = len(image), list(KINDS)
    first = int(rng.integers(len(class_names)))
    outlines: list[shapely.Polygon] = []
    polygons: list[np.ndarray] = []
    names: list[str] = []
    for _ in range(attempts):
        name = class_names[(first + len(names)) % len(class_names)]
        box = _random_box(KINDS[name], rng.uniform(0, size, 2), rng)
        polygon = boxes_to_polygons(box)[0].round(1)
        outline = shapely.Polygon(polygon.reshape(4, 2))
        inside = polygon.min() >= 0 and polygon.max() <= size
        if inside and (shapely.distance(outline, outlines) >= _GAP).all():
            paint_object(image, KINDS[name], box, rng)
            outlines.append(outline)
            polygons.append(polygon)
            names.append(name)
    return Annotations(np.reshape(polygons, (-1, 8)), tuple(names), np.zeros(len(names), int))
