"""From a config's `data` section to its training and validation data."""

from collections.abc import Sequence
from pathlib import Path

from jdet_ses.config.data import DotaConfig, ImageNetConfig
from jdet_ses.data.imagenet import ImageFolders
from jdet_ses.data.tiled.tiles import DotaTiles

TrainingSet = ImageFolders | DotaTiles


def training_set(root: Path, config: ImageNetConfig | DotaConfig) -> TrainingSet:
    if isinstance(config, DotaConfig):
        return DotaTiles(root, config)
    return ImageFolders(root, "train", config, augment=True)


def validation_images(
    root: Path, config: ImageNetConfig, class_names: Sequence[str]
) -> ImageFolders:
    return ImageFolders(root, "val", config, augment=False, class_names=class_names)
