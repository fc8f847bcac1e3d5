"""Square crops of a validation split, in either layout, for looking inside a backbone."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from jdet_ses.config.data import DotaConfig, ImageNetConfig
from jdet_ses.data.augment import centre_crop
from jdet_ses.data.imagenet import ImageFolders
from jdet_ses.data.images import read_image
from jdet_ses.data.splits import read_split
from jdet_ses.errors import DataError

_LARGEST_STRIDE = 32


class CentreCrops:
    """The middle of each image, whatever its class.

    The size is rounded down so that every stride divides it, and leaves at least 2×2 cells.
    """

    def __init__(self, root: Path, config: ImageNetConfig) -> None:
        self._images = ImageFolders(root, "val", config, augment=False)
        self._share = config.test_crop
        self.size = max(config.image_size // _LARGEST_STRIDE, 2) * _LARGEST_STRIDE
        self.description = f"{self.size} px centre crops"

    def __len__(self) -> int:
        return len(self._images)

    def read(self, index: int) -> np.ndarray:
        return centre_crop(read_image(self._images.path(index)), self.size, self._share)


class ObjectCrops:
    """The surroundings of each labelled object, at its scene's own resolution.

    Reading them in order decodes each scene once.
    """

    size = 224
    description = f"{size} px crops round labelled objects"

    def __init__(self, root: Path, config: DotaConfig) -> None:
        self._objects = [
            (scene.image, middle)
            for scene in read_split(root, config.val_split)
            for middle in scene.annotations.polygons.reshape(-1, 4, 2).mean(axis=1)
        ]
        if not self._objects:
            raise DataError(
                f"{root / config.val_split}: the label files hold no objects to crop round. "
                "Choose another split with --set data.val_split=NAME."
            )
        self._read_scene = lru_cache(maxsize=1)(read_image)

    def __len__(self) -> int:
        return len(self._objects)

    def read(self, index: int) -> np.ndarray:
        """The crop shifts to stay in the scene, and is black beyond one that is too small."""
        path, middle = self._objects[index]
        scene = self._read_scene(path)
        room = np.maximum(np.subtract(scene.shape[1::-1], self.size), 0)
        left, top = np.clip(middle - self.size / 2, 0, room).astype(int)
        crop = scene[top : top + self.size, left : left + self.size]
        return np.pad(crop, [(0, self.size - side) for side in crop.shape[:2]] + [(0, 0)])


Crops = CentreCrops | ObjectCrops


def validation_crops(root: Path, config: ImageNetConfig | DotaConfig) -> Crops:
    if isinstance(config, DotaConfig):
        return ObjectCrops(root, config)
    return CentreCrops(root, config)
