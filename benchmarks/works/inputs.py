"""Scenes, tiles, objects and images: real where the command names a folder, and else generated."""

from pathlib import Path

import numpy as np
from harness.bench import Bench

from jdet_ses.config.data import DotaConfig, ImageNetConfig
from jdet_ses.data.datasets import training_set
from jdet_ses.data.formats.dota_labels import classes_of, label_files, read_labels
from jdet_ses.data.labels.splits import read_split
from jdet_ses.data.loader import collate
from jdet_ses.data.pixels.images import read_image
from jdet_ses.data.synthetic import generate_dota, generate_imagenet
from jdet_ses.data.tiled.cutting import cut_tiles
from jdet_ses.data.tiled.tiling import clip_annotations
from jdet_ses.geometry.boxes import boxes_to_polygons, polygons_to_boxes
from jdet_ses.structures import Batch, Sample, Scene

DOTA_CLASSES = 15
_SCENES_FOR_TILES = 12


def origin(folder: Path | None) -> str:
    return "real" if folder else "generated"


def random_boxes(
    rng: np.random.Generator, count: int, extent: float, sides: tuple[float, float]
) -> np.ndarray:
    parts = rng.uniform(0, extent, (count, 2)), rng.uniform(*sides, (count, 2))
    return np.column_stack([*parts, rng.uniform(-np.pi / 2, np.pi / 2, count)])


def jittered(rng: np.random.Generator, boxes: np.ndarray, spread: float = 0.1) -> np.ndarray:
    """Slightly wrong copies, as a detector gives."""
    shifts = rng.normal(0, spread, (len(boxes), 2)) * boxes[:, 2:4].min(axis=1, keepdims=True)
    sides = boxes[:, 2:4] * rng.lognormal(0, spread, (len(boxes), 2))
    angles = boxes[:, 4] + rng.normal(0, spread / 2, len(boxes))
    return np.column_stack([boxes[:, :2] + shifts, sides, angles])


def densest_scene(bench: Bench) -> np.ndarray:
    """The (M, 5) boxes of the label file with the most objects."""
    if not bench.labels:
        return random_boxes(np.random.default_rng(0), 2000, 2048, (10, 40))
    scenes = (read_labels(path).polygons for path in label_files(bench.labels).values())
    return polygons_to_boxes(max(scenes, key=len))


def dota_scenes(bench: Bench, count: int) -> list[Scene]:
    """Training scenes, drawn with a fixed seed."""
    root = bench.dota
    if not root:
        root = bench.folder()
        generate_dota(root, train_scenes=count, val_scenes=0, size=bench.sizes.tile, seed=0)
    scenes = read_split(root, "train")
    return [scenes[index] for index in np.random.default_rng(0).permutation(len(scenes))[:count]]


def typical_tiles(bench: Bench, config: DotaConfig, count: int) -> Batch:
    """Of some scenes' tiles with objects, those whose number of objects is nearest the mean.

    The objects become rectangles, so that neither side's way of fitting one matters.
    """
    scenes = dota_scenes(bench, _SCENES_FOR_TILES if bench.dota else count)
    names, samples = classes_of({scene.name: scene.annotations for scene in scenes}), []
    for scene in scenes:
        for tile in cut_tiles(read_image(scene.image), config):
            objects = clip_annotations(scene.annotations, tile)
            boxes = polygons_to_boxes(objects.polygons)
            labels = np.array([names.index(name) % DOTA_CLASSES for name in objects.names])
            if (kept := (objects.difficult == 0) & (boxes[:, 3] >= 1)).any():
                samples.append(Sample(tile.image, labels[kept], boxes_to_polygons(boxes[kept])))
    mean = np.mean([len(sample.labels) for sample in samples])
    samples.sort(key=lambda sample: abs(len(sample.labels) - mean))
    return collate((samples * count)[:count])


def describe_tiles(bench: Bench, batch: Batch) -> str:
    images, side, _, _ = batch.images.shape
    return f"{images} {origin(bench.dota)} {side} px tiles, {(batch.labels >= 0).sum()} objects"


def imagenet_root(bench: Bench) -> Path:
    if bench.imagenet:
        return bench.imagenet
    root = bench.folder()
    generate_imagenet(root, train_per_class=16, val_per_class=0, size=256, seed=0)
    return root


def classifier_batch(bench: Bench) -> Batch:
    config = ImageNetConfig(kind="imagenet", image_size=bench.sizes.image)
    images, rng = training_set(imagenet_root(bench), config), np.random.default_rng(0)
    drawn = rng.integers(len(images), size=bench.sizes.images)
    return collate([images.sample(int(index), rng) for index in drawn])
