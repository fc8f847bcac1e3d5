"""Trained models, ready for whole images."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from jdet_ses.config.data import DotaConfig, ImageNetConfig
from jdet_ses.config.experiment import Config
from jdet_ses.config.loading import with_overrides
from jdet_ses.config.model import DetectorConfig
from jdet_ses.data.augment import centre_crop
from jdet_ses.data.images import read_image
from jdet_ses.data.rasters import crop
from jdet_ses.data.tiling import cut_tiles
from jdet_ses.engine.build import Model, build_model
from jdet_ses.engine.checkpoint import load_checkpoint
from jdet_ses.engine.weights import load_strictly
from jdet_ses.errors import DataError
from jdet_ses.layers.state import set_training
from jdet_ses.models.selection import Found
from jdet_ses.ops import polygon_nms
from jdet_ses.runtime import jt
from jdet_ses.structures import Detections, Window

Image = str | os.PathLike[str] | np.ndarray

_PIXELS_AT_ONCE = 1024 * 1024


class Trained:
    """A model in inference mode, with the config and classes that it was trained with."""

    def __init__(self, model: Model, config: Config, class_names: Sequence[str]) -> None:
        set_training(model, False)
        self.model, self.config, self.class_names = model, config, tuple(class_names)

    def run(self, images: np.ndarray) -> Any:
        """The model's own `predict` on a (N, H, W, 3) uint8 batch."""
        with jt.no_grad():
            return self.model.predict(images)


class ImageClassifier(Trained):
    def predict(self, image: Image) -> np.ndarray:
        """Each class's probability for an image file or a (H, W, 3) uint8 RGB array."""
        data = self.config.data
        assert isinstance(data, ImageNetConfig)
        (logits,) = self.run(centre_crop(_pixels(image), data.image_size, data.test_crop)[None])
        return np.exp(logits - np.logaddexp.reduce(logits))


class Detector(Trained):
    def predict(self, image: Image, window: Window | None = None) -> Detections:
        """The objects in an image file or a (H, W, 3) uint8 RGB array of any size."""
        assert isinstance(self.config.model, DetectorConfig)
        found = zip(*self._on_tiles(crop(_pixels(image), window, "The image")), strict=True)
        polygons, scores, labels = map(np.concatenate, found)
        kept = polygon_nms(polygons, scores, self.config.model.merge_iou, labels)
        return Detections(polygons[kept], scores[kept], labels[kept], self.class_names)

    def _on_tiles(self, pixels: np.ndarray) -> Iterator[Found]:
        """Each tile's detections, in the scene's coordinates."""
        data = self.config.data
        assert isinstance(data, DotaConfig)
        tiles = cut_tiles(pixels, data.for_prediction())
        while group := list(islice(tiles, max(_PIXELS_AT_ONCE // data.tile_size**2, 1))):
            results = self.run(np.stack([tile.image for tile in group]))
            for tile, (polygons, scores, labels) in zip(group, results, strict=True):
                yield (polygons + (tile.left, tile.top) * 4) / tile.scale, scores, labels


def load(path: Path, overrides: Sequence[str] = ()) -> Detector | ImageClassifier:
    checkpoint = load_checkpoint(path)
    config, class_names = checkpoint.run.config, checkpoint.run.class_names
    if config.train.precision == "bf16":  # this machine may lack what the training one had
        config = with_overrides(config, ["train.precision=auto"])
    config = with_overrides(config, overrides)
    model = build_model(config.model, len(class_names), config.train.precision)
    load_strictly(model.state_dict(), checkpoint.model, path)
    kind = ImageClassifier if config.model.kind == "classifier" else Detector
    return kind(model, config, class_names)


def _pixels(image: Image) -> np.ndarray:
    if not isinstance(image, np.ndarray):
        return read_image(Path(image))
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise DataError(
            "An image array must be uint8 RGB of shape (height, width, 3), but this one is "
            f"{image.dtype} of shape {image.shape}."
        )
    return image
