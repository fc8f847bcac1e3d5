"""What a data set holds: counts by split and class, and files that lack their partner."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from jdet_ses.data.dota_labels import classes_of, label_files, order_classes, read_labels
from jdet_ses.data.images import image_files, image_names
from jdet_ses.data.text_records import is_hidden
from jdet_ses.errors import DataError

_EXPECTED = (
    "Give a DOTA label file or a folder of them, a split with images/ and labelTxt/, a folder of "
    "such splits, or a folder whose train/ and val/ hold one folder of images for each class."
)


@dataclass(frozen=True)
class SplitSummary:
    """One split. `classes` counts objects, difficult ones too; a classifier's image is one."""

    images: int
    classes: dict[str, int]
    difficult: int = 0
    images_without_objects: int = 0
    images_without_labels: list[str] = field(default_factory=list)
    labels_without_images: list[str] = field(default_factory=list)

    @property
    def objects(self) -> int:
        return sum(self.classes.values())


@dataclass(frozen=True)
class Inspection:
    """A data set's splits by name, and each class's count over all of them."""

    layout: Literal["dota", "imagenet"]
    splits: dict[str, SplitSummary]
    classes: dict[str, int]

    def as_json(self) -> dict[str, Any]:
        return {
            "layout": self.layout,
            "images": sum(split.images for split in self.splits.values()),
            "objects": sum(self.classes.values()),
            "classes": self.classes,
            "splits": {
                name: {"objects": split.objects, **asdict(split)}
                for name, split in self.splits.items()
            },
        }


def inspect_path(path: Path) -> Inspection:
    """Read every label under `path`. Images are listed, not opened."""
    if not path.exists():
        raise DataError(f"{path}: no such file or folder. {_EXPECTED}")
    name = path.resolve().name
    if not path.is_dir():
        return _summed("dota", {name: _labelled({path.stem: path})})
    folders = _subfolders(path)
    if not (path / "labelTxt").is_dir() and (splits := list(filter(_is_dota_split, folders))):
        return _summed("dota", {split.name: _dota_split(split) for split in splits})
    if _is_dota_split(path):
        return _summed("dota", {name: _dota_split(path)})
    splits = [folder for folder in folders if folder.name in ("train", "val")]
    if any(map(_subfolders, splits)):
        return _summed("imagenet", {split.name: _class_folders(split) for split in splits})
    if _has_labels(path):
        return _summed("dota", {name: _labelled(label_files(path))})
    raise DataError(f"{path}: holds no labels. {_EXPECTED}")


def _summed(layout: Literal["dota", "imagenet"], splits: dict[str, SplitSummary]) -> Inspection:
    totals: Counter[str] = Counter()
    for split in splits.values():
        totals.update(split.classes)
    names = order_classes(totals) if layout == "dota" else sorted(totals)
    return Inspection(layout, splits, {name: totals[name] for name in names})


def _dota_split(split: Path) -> SplitSummary:
    labels = split / "labelTxt"
    return _labelled(label_files(labels) if _has_labels(labels) else {}, _scenes(split))


def _labelled(files: Mapping[str, Path], images: Collection[str] | None = None) -> SplitSummary:
    """Count label files. Without a list of images, each file stands for one."""
    images = files if images is None else images
    labels = {image: read_labels(path) for image, path in files.items()}
    counts = Counter(name for objects in labels.values() for name in objects.names)
    return SplitSummary(
        images=len(images),
        classes={name: counts[name] for name in classes_of(labels)},
        difficult=sum(int(np.count_nonzero(objects.difficult)) for objects in labels.values()),
        images_without_objects=sum(not objects.names for objects in labels.values()),
        images_without_labels=sorted(set(images) - set(files)),
        labels_without_images=sorted(set(files) - set(images)),
    )


def _class_folders(split: Path) -> SplitSummary:
    classes = {folder.name: len(image_names(folder)) for folder in _subfolders(split)}
    loose = image_names(split)
    return SplitSummary(sum(classes.values()) + len(loose), classes, images_without_labels=loose)


def _scenes(split: Path) -> list[str]:
    return list(image_files(split / "images")) if (split / "images").is_dir() else []


def _is_dota_split(folder: Path) -> bool:
    return _has_labels(folder / "labelTxt") or bool(_scenes(folder))


def _has_labels(folder: Path) -> bool:
    return any(not is_hidden(path) for path in folder.glob("*.[tT][xX][tT]"))


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not is_hidden(path))
