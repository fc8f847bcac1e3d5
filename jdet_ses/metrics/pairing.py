"""All detections and labelled objects as flat arrays, with each detection's object."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath

import numpy as np

from jdet_ses.data.detections.detection_files import TILE_NAME
from jdet_ses.data.formats.dota_labels import class_key, classes_of, order_classes
from jdet_ses.errors import DataError
from jdet_ses.metrics.matching import match_objects
from jdet_ses.structures import Annotations, ClassDetections

MIN_IOU = 0.5


@dataclass(frozen=True)
class Shapes:
    """polygons: (N, 8). images, labels: (N,) indices into a `Pairing`'s names."""

    polygons: np.ndarray
    images: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> "Shapes":
        return Shapes(self.polygons[rows], self.images[rows], self.labels[rows])

    def closest(
        self, others: "Shapes", threshold: float, *, same_class: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each shape, the other of highest IoU above `threshold` (or -1), and that IoU."""
        ours, theirs = (
            (shapes.labels << 32) * same_class + shapes.images for shapes in (self, others)
        )
        return match_objects(self.polygons, ours, others.polygons, theirs, threshold)


@dataclass(frozen=True)
class Pairing:
    """K detections, best first, and M objects.

    matches, ious: (K,) each detection's object of its own class, or -1 and 0 at `MIN_IOU` or less.
    unknown_classes: the labelled classes that the detections do not list, even as empty.
    """

    class_names: tuple[str, ...]
    image_names: tuple[str, ...]
    objects: Shapes
    difficult: np.ndarray
    found: Shapes
    scores: np.ndarray
    matches: np.ndarray
    ious: np.ndarray
    unknown_classes: tuple[str, ...]

    @cached_property
    def counts(self) -> np.ndarray:
        """Each class's objects, without the difficult ones."""
        return np.bincount(self.objects.labels[~self.difficult], minlength=len(self.class_names))

    @cached_property
    def rows_by_class(self) -> list[np.ndarray]:
        """Each class's detections, best first."""
        labels = self.found.labels
        ends = np.cumsum(np.bincount(labels, minlength=len(self.class_names)))
        return np.split(np.argsort(labels, kind="stable"), ends[:-1])

    def verdicts(self, threshold: float) -> tuple[np.ndarray, np.ndarray]:
        """(K,) masks of true and false detections. Those of difficult objects are neither."""
        rows = np.flatnonzero(self.ious > threshold)
        true, false = np.zeros(len(self.found), bool), np.ones(len(self.found), bool)
        ignored = self.difficult[self.matches[rows]]
        counted = rows[~ignored]
        first = np.full(len(self.objects), len(self.found))
        np.minimum.at(first, self.matches[counted], counted)
        true[first[first < len(self.found)]] = True
        false[rows[ignored]] = False
        return true, false & ~true


def pair_up(detections: Mapping[str, ClassDetections], truth: Mapping[str, Annotations]) -> Pairing:
    """Classes pair up whatever their case, and spaces for hyphens. The labels' spelling stays."""
    given = {class_key(name): name for name in order_classes(detections)}
    labelled = {class_key(name): name for name in classes_of(truth)}
    spellings = given | labelled
    class_ids = {name: index for index, name in enumerate(order_classes(spellings.values()))}
    image_ids = {image: index for index, image in enumerate(truth)}

    scenes = truth.values()
    objects = Shapes(
        np.concatenate([np.empty((0, 8)), *(scene.polygons for scene in scenes)]),
        np.repeat(np.arange(len(truth)), [len(scene.names) for scene in scenes]),
        np.array([class_ids[name] for scene in scenes for name in scene.names], int),
    )
    difficult = np.concatenate([np.empty(0), *(scene.difficult for scene in scenes)]) != 0

    parts = {spellings[key]: detections[name] for key, name in given.items()}
    images = (_image_ids(name, part, image_ids) for name, part in parts.items())
    labels = np.array([class_ids[name] for name in parts], int)
    scores = np.concatenate([np.empty(0), *(part.scores for part in parts.values())])
    found = Shapes(
        np.concatenate([np.empty((0, 8)), *(part.polygons for part in parts.values())]),
        np.concatenate([np.empty(0, int), *images]),
        np.repeat(labels, [len(part.scores) for part in parts.values()]),
    )
    matches, ious = found.closest(objects, MIN_IOU, same_class=True)
    ranking = np.argsort(-scores, kind="stable")
    return Pairing(
        tuple(class_ids),
        tuple(image_ids),
        objects,
        difficult,
        found[ranking],
        scores[ranking],
        matches[ranking],
        ious[ranking],
        tuple(name for key, name in labelled.items() if key not in given),
    )


def _image_ids(class_name: str, found: ClassDetections, ids: Mapping[str, int]) -> np.ndarray:
    images = found.images.tolist()
    if unknown := sorted(set(images) - ids.keys()):
        image = unknown[0]
        others = f" (nor have {len(unknown) - 1} more)" if len(unknown) > 1 else ""
        if ids and ids.keys().isdisjoint(images):
            others += f". They share no image name with the labels, such as {next(iter(ids))!r}"
        raise DataError(
            f"There are {class_name} detections on {image!r}, which has no label file{others}. "
            f"{_remedy(image, ids)}"
        )
    return np.array([ids[image] for image in images], int)


def _remedy(image: str, labelled: Mapping[str, int]) -> str:
    if TILE_NAME.fullmatch(image):
        return "That looks like a tile's name: run `jdet-ses merge` first, and score its output."
    if image.rpartition(" ")[0] in labelled:
        return "Its lines seem to have an extra column: write `image score x1 y1 … x4 y4`."
    for name in labelled:
        if name.casefold() in (image.casefold(), PurePath(image).stem.casefold()):
            return f"Write it as {name!r}: in the label file's case, with no folder or extension."
    return (
        "Check that the labels are of the same split. An image without objects needs an empty "
        "label file."
    )
