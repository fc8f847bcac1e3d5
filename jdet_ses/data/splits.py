"""The scenes of a data set's splits."""

from pathlib import Path

from jdet_ses.data.dota_labels import label_files, read_labels
from jdet_ses.data.images import IMAGE_SUFFIXES, image_files
from jdet_ses.errors import DataError
from jdet_ses.structures import Annotations, Scene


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


def read_annotations(path: Path) -> dict[str, Annotations]:
    """The objects in each whole image, by the image's name. The images need not be present."""
    folder = path / "labelTxt" if (path / "labelTxt").is_dir() else path
    return {image: read_labels(file) for image, file in label_files(folder).items()}


def _and_others(names: list[str]) -> str:
    return f" ({len(names)} are missing in all)" if len(names) > 1 else ""
