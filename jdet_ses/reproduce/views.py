"""Chooses what the figures show, from the labels alone and never from a model's results."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from jdet_ses.data.formats.dota_labels import class_key
from jdet_ses.geometry.boxes import polygons_to_boxes
from jdet_ses.reports.close_ups import Source
from jdet_ses.structures import Annotations, Scene

SIDE = 512


@dataclass(frozen=True)
class View:
    """A window on a scene, with the scene's objects in the window's pixels."""

    caption: str
    source: Source
    objects: Annotations | None

    @cached_property
    def image(self) -> np.ndarray:
        return self.source.read(SIDE)[0]


def crowded_views(scenes: Sequence[Scene], classes: Sequence[str]) -> list[View]:
    """For each class, the middle of its objects in the scene that has most of them."""
    views = []
    for name in _present(scenes, classes):
        scene = max(scenes, key=lambda scene: len(_boxes(scene, name)))
        centres = _boxes(scene, name)[:, :2]
        middle = centres[np.abs(centres - np.median(centres, axis=0)).sum(axis=1).argmin()]
        source, origin = _window(Source(scene.image, scene.window), middle)
        objects = replace(scene.annotations, polygons=scene.annotations.polygons - origin)
        views.append(View(f"{name} in {scene.name}", source, objects))
    return views


def central_views(images: Sequence[Path], count: int) -> list[View]:
    """The middles of unlabelled scenes, spread evenly through their list."""
    chosen = images[:: max(len(images) // count, 1)][:count]
    return [View(path.stem, _window(Source(path), None)[0], None) for path in chosen]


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
        source, origin = _window(Source(scene.image, scene.window), box[:2])
        only = Annotations(scene.annotations.polygons[[index]] - origin, (name,), np.zeros(1, int))
        views.append(View(f"{name} in {scene.name}, {box[2] / box[3]:.1f}:1", source, only))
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


def _window(scene: Source, centre: np.ndarray | None) -> tuple[Source, np.ndarray]:
    """The square round a point or the middle, and its origin in the scene as an (8,) offset."""
    square = scene.square(centre, SIDE)
    return scene.part(square), np.tile(square[:2], 4)
