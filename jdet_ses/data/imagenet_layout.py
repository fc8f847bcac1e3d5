"""Where a classifier's images lie, and the classes of ImageNet's flat val folder."""

import os
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from jdet_ses.data.formats.documents import check_size, read_bytes, read_xml
from jdet_ses.data.formats.listing import bare_split_word, is_clutter, split_word
from jdet_ses.data.formats.text_records import text_lines
from jdet_ses.data.pixels.images import image_names
from jdet_ses.errors import DataError

_INNER_FOLDERS = ("", "ILSVRC/Data/CLS-LOC", "Data/CLS-LOC", "CLS-LOC")
_ANSWERS = "ILSVRC201?_*validation_ground_truth.txt"
_MOST_META_BYTES = 4 << 20  # It describes under 2,000 synsets, and may be compressed.


def split_folders(root: Path) -> dict[str, Path]:
    """The folders of `train` and `val`, as far as there are any. The root itself may be one."""
    names = class_folders(root) if root.is_dir() else []
    if _are_classes(root, names):
        return {"val" if bare_split_word(root.resolve().name) in ("val", "test") else "train": root}
    named = {bare_split_word(name): root / name for name in reversed(names)}
    if "test" in named and class_folders(named["test"]):
        named.setdefault("val", named["test"])
    found = {}
    for split in ("train", "val"):
        spellings = (split, f"ILSVRC2012_img_{split}")
        folders = (root / inner / name for inner in _INNER_FOLDERS for name in spellings)
        if folder := next(filter(Path.is_dir, folders), named.get(split)):
            found[split] = folder
    return found


def _are_classes(root: Path, names: list[str]) -> bool:
    """Whether these folders are classes, of which one may be the railway's `train`."""
    splits = [name for name in names if split_word(name)]
    return (
        len(names) - len(splits) > 1
        and not any(class_folders(root / name) for name in splits)
        and all(os.access(root / name, os.R_OK) and image_names(root / name) for name in names)
    )


def class_folders(folder: Path) -> list[str]:
    try:
        names = [entry.name for entry in os.scandir(folder) if entry.is_dir()]
    except OSError as error:
        raise DataError(
            f"{folder}: cannot list this folder: {error.strerror}. A data set in ImageNet's layout "
            f"has {folder.name}/<class>/<image> under its root, given here as {folder.parent}, or "
            "else only class folders, each with images."
        ) from error
    return sorted(name for name in names if not is_clutter(name))


def flat_classes(folder: Path) -> dict[str, list[str]]:
    """The images directly in a folder by class, in order. Those without one are under ""."""
    names, folder = image_names(folder), folder.absolute()
    # From ILSVRC/Data/CLS-LOC/val, Kaggle's table is four folders up.
    homes = folder.parents[: 4 if folder.parent.name == "CLS-LOC" else 1]
    answers = next(filter(None, (_answers(home, folder.name) for home in homes[::-1])), {})
    classes = defaultdict(list)
    for name in names:
        classes[answers.get(name.rpartition(".")[0], "")].append(name)
    return dict(sorted(classes.items()))


def _answers(home: Path, split: str) -> dict[str, str]:
    """Each image's synset, by its stem."""
    if (table := home / f"LOC_{split.rpartition('_')[2]}_solution.csv").is_file():
        return dict(_kaggle_answers(table))
    if (annotations := home / "Annotations" / "CLS-LOC" / split).is_dir():
        files = annotations.glob("[!.]*.xml")
        return {file.stem: (read_xml(file).findtext("object/name") or "").strip() for file in files}
    for pattern in ("", "data/", "*devkit*/data/", "*devkit*/*/data/"):
        for file in sorted(home.glob(pattern + _ANSWERS)):
            return dict(_devkit_answers(file))
    return {}


def _kaggle_answers(file: Path) -> Iterator[tuple[str, str]]:
    """Rows are `image,synset x1 y1 x2 y2 …`, and all of an image's boxes have one synset."""
    for number, line in enumerate(text_lines(read_bytes(file), str(file)), 1):
        image, synset = re.search(r"\bILSVRC\w+", line), re.search(r"\bn\d{8}\b", line)
        if image and synset:
            yield image[0], synset[0]
        elif image or synset:
            raise DataError(
                f"{file}:{number}: expected an ILSVRC image and a synset, such as n01440764. "
                "Download the file again."
            )


def _devkit_answers(file: Path) -> Iterator[tuple[str, str]]:
    """Line n is image n's ID. IDs are not in the synsets' sorted order."""
    synsets = _devkit_synsets(file.parent)
    for number, line in enumerate(text_lines(read_bytes(file), str(file)), 1):
        if (key := line.strip()) and key not in synsets:
            raise DataError(f"{file}:{number}: {key!r:.40} is no class's ID. Download it again.")
        yield f"ILSVRC2012_val_{number:08d}", synsets.get(key, "")


def _devkit_synsets(folder: Path) -> dict[str, str]:
    if (file := folder / "map_clsloc.txt").is_file():
        rows = map(str.split, text_lines(read_bytes(file), str(file)))
        return {row[1]: row[0] for row in rows if len(row) > 1}
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    check_size(file := folder / "meta.mat", _MOST_META_BYTES)
    try:
        rows = loadmat(file, squeeze_me=True, variable_names=["synsets"])["synsets"]
        return {str(int(row["ILSVRC2012_ID"])): str(row["WNID"]) for row in rows}
    except (MatReadError, ValueError, LookupError, TypeError, OSError, zlib.error) as error:
        raise DataError(f"{file}: not the devkit's table of synsets. Download it again.") from error
