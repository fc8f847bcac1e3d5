"""Chooses what the figures show, from the labels alone and never from a model's results."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from jdet_ses.data.dota_labels import class_key
from jdet_ses.data.images import read_image
from jdet_ses.geometry.boxes import polygons_to_boxes
from jdet_ses.structures import Annotations, Scene

SIDE = 512


@dataclass(frozen=True)
class View:
    """A window on a scene, with the scene's objects in the window's pixels."""

    caption: str
    image: np.ndarray
    objects: Annotations | None


def crowded_views(scenes: Sequence[Scene], classes: Sequence[str]) -> list[View]:
    """For each class, the middle of its objects in the scene that has most of them."""
    views = []
    for name in _present(scenes, classes):
        scene = max(scenes, key=lambda scene: len(_boxes(scene, name)))
        centres = _boxes(scene, name)[:, :2]
        middle = centres[np.abs(centres - np.median(centres, axis=0)).sum(axis=1).argmin()]
        image, origin = _window(read_image(scene.image), middle)
        objects = replace(scene.annotations, polygons=scene.annotations.polygons - origin)
        views.append(View(f"{name} in {scene.name}", image, objects))
    return views


def central_views(images: Sequence[Path], count: int) -> list[View]:
    """The middles of unlabelled scenes, spread evenly through their list."""
    views = []
    for path in images[:: max(len(images) // count, 1)][:count]:
        image = read_image(path)
        views.append(View(path.stem, _window(image, np.array(image.shape[1::-1]) / 2)[0], None))
    return views


def typical_objects(scenes: Sequence[Scene], classes: Sequence[str], longest: float) -> list[View]:
    """For each class, one object: that of median aspect ratio, among those up to this long."""
    views = []
    for name in _present(scenes, classes):
        found = [
            (scene, index, box)
            for scene in scenes
            for index, box in zip(_indices(scene, name), _boxes(scene, name), strict=True)
            if box[3] >= 1 and box[2] <= longest
        ]
        if not found:
            continue
        scene, index, box = sorted(found, key=lambda item: item[2][2] / item[2][3])[len(found) // 2]
        image, origin = _window(read_image(scene.image), box[:2])
        only = Annotations(scene.annotations.polygons[[index]] - origin, (name,), np.zeros(1, int))
        views.append(View(f"{name} in {scene.name}, {box[2] / box[3]:.1f}:1", image, only))
    return views


def _present(scenes: Sequence[Scene], classes: Sequence[str]) -> list[str]:
    """The wanted classes, with the commonest others in place of those that the scenes lack."""
    counts = Counter(
        class_key(name)
        for scene in scenes
        for name, flag in zip(scene.annotations.names, scene.annotations.difficult, strict=True)
        if not flag
    )
    wanted = [name for name in map(class_key, classes) if name in counts]
    ranked = dict.fromkeys([*wanted, *(name for name, _ in counts.most_common())])
    return list(ranked)[: len(classes) or 1]


def _indices(scene: Scene, name: str) -> np.ndarray:
    objects = scene.annotations
    named = np.array([class_key(each) == name for each in objects.names], bool)
    return np.flatnonzero(named & (objects.difficult == 0))


def _boxes(scene: Scene, name: str) -> np.ndarray:
    return polygons_to_boxes(scene.annotations.polygons[_indices(scene, name)])


def _window(image: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The square round a point, moved inside the image, and its origin as an (8,) offset."""
    last = np.maximum(np.array(image.shape[1::-1]) - SIDE, 0)
    left, top = np.clip(np.round(centre - SIDE / 2), 0, last).astype(int)
    return image[top : top + SIDE, left : left + SIDE].copy(), np.tile((left, top), 4)
