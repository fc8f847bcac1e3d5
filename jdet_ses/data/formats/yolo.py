"""Ultralytics' YOLO: a YAML file of classes and splits, and a text file for each image.

A line is a class index, then four corners, a polygon, or an upright box's centre and size, all as
shares of the image's width and height.
"""

import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from jdet_ses.data.formats.documents import glimpse, read_bytes
from jdet_ses.data.formats.dota import NOT_LABELS
from jdet_ses.data.formats.entries import Entry, Labels
from jdet_ses.data.formats.listing import Listing, listed_path
from jdet_ses.data.formats.shapes import turned_box
from jdet_ses.data.formats.text_records import finite_numbers, folded, scan_records, text_lines
from jdet_ses.errors import ConfigError, DataError

_CLASSES_KEY = re.compile(rb"""(?m)(^|[{,\xbf\xfe\r])\s*["']?(names|nc)["']?\s*:""")
_LINE = re.compile(rb"(?m)^\W{0,3}\d+([ \t,;]+-?[01](\.\d*)?(e-?\d+)?){4,}[ \t\r]*$")
_NULL = ("", "~", "null")

Names = dict[int, str] | None


def find(listing: Listing) -> list[Entry]:
    files = [f for f in listing.files(".yaml", ".yml") if _CLASSES_KEY.search(glimpse(f))]
    if not listing.is_folder:
        files = listing.files(".yaml", ".yml")
    files = [file for file in files if len(file.parts) == min(len(f.parts) for f in files)]
    if len(files) > 1:
        raise DataError(
            f"{listing.path}: both {files[0].name} and {files[1].name} describe a YOLO data set. "
            "Give the one to use."
        )
    return _described(files[0]) if files else _undescribed(listing)


def _described(file: Path) -> list[Entry]:
    """Only `path`, the splits and the classes are read. `download` never is."""
    settings = _settings(file)
    names = _names(settings, file)
    sources = {
        split: [_located(str(text), settings, file) for text in _as_list(settings.get(key))]
        for split, key in (("train", "train"), ("val", "val"), ("val", "valid"), ("test", "test"))
        if _as_list(settings.get(key))
    }
    if not sources:
        raise DataError(f"{file}: names no train or val images. Add `train: images/train`.")
    # Ultralytics insists on a val key, so people without such a split repeat the training images.
    sources = {
        s: paths for s, paths in sources.items() if s == "train" or paths != sources.get("train")
    }
    entries: list[Entry] = []
    for split, paths in sources.items():
        for path in paths:
            if path.exists():
                entries += _entries(path, split, names)
            elif split != "test":  # Roboflow names one whether or not it exports it
                raise DataError(
                    f"{file}: the {split} images are not at {path}. Correct `{split}` or `path`; "
                    "nothing is downloaded."
                )
    if not entries:
        raise DataError(f"{file}: its folders hold no images. Correct `train` or `path`.")
    return entries


def _entries(source: Path, split: str, names: Names) -> Iterator[Entry]:
    """An image without a label file is background, unless none has one."""
    from jdet_ses.data.pixels.images import IMAGE_SUFFIXES

    if source.is_dir():
        images = Listing(source).files(*IMAGE_SUFFIXES)
    else:
        lines = filter(str.strip, text_lines(read_bytes(source), str(source)))
        images = [_listed_image(source, line) for line in lines]
    folders = {
        folder: _swapped(folder, "images", "labels") for folder in {i.parent for i in images}
    }
    files = {
        (folder, folded(file.stem)): file
        for folder, twin in folders.items()
        for file in (*folder.glob("*.[tT][xX][tT]"), *twin.glob("*.[tT][xX][tT]"))
        if not file.name.startswith(".")
    }
    labelled = bool(files)
    for image in images:
        file = files.pop((image.parent, folded(image.stem)), None)
        found = image if image.is_file() else None
        read = partial(_read, file, found, names) if labelled else None
        yield Entry(
            image.stem, file or (None if found else source), read, split, found, home=image.parent
        )
    for file in files.values() if source.is_dir() else ():
        if not NOT_LABELS.fullmatch(file.stem):
            yield Entry(file.stem, file, partial(_read, file, None, names), split, home=source)


def _undescribed(listing: Listing) -> list[Entry]:
    """Label files without a YAML file under the path. Their classes may be named above it."""
    files = [file for file in listing.files(".txt") if not NOT_LABELS.fullmatch(file.stem)]
    folders = set()
    for file in files:
        if file.parent not in folders and _LINE.search(glimpse(file)[:2048]):
            folders.add(file.parent)
    if not folders:
        return []
    images = {(image.parent.resolve(), folded(image.stem)): image for image in listing.images}
    entries = []
    for folder in sorted(folders):
        names = _names_near(folder.resolve())
        homes = _swapped(folder.resolve(), "labels", "images").resolve(), folder.resolve()
        for file in (file for file in files if file.parent == folder):
            image = next(filter(None, (images.get((h, folded(file.stem))) for h in homes)), None)
            read = partial(_read, file, image, names)
            entries.append(
                Entry(file.stem, file, read, listing.split_of(file), image, home=homes[0])
            )
    return entries


def _names_near(folder: Path) -> Names:
    for above in (folder, *folder.parents[:2]):
        for file in sorted(above.glob("*.y*ml")):
            if _CLASSES_KEY.search(glimpse(file)):
                return _names(_settings(file), file)
        if (file := above / "classes.txt").is_file():
            lines = text_lines(read_bytes(file), str(file))
            return dict(enumerate(filter(str.strip, lines)))
    return None


def _settings(file: Path) -> dict[str, Any]:
    from jdet_ses.config.yaml_files import read_yaml

    try:
        settings = read_yaml(file, as_text=True)
    except ConfigError as error:
        raise DataError(str(error)) from error
    if not isinstance(settings, dict):
        raise DataError(f"{file}: expected a YOLO data set's keys, such as `train` and `names`.")
    return {str(key).lower(): value for key, value in settings.items()}


def _names(settings: dict[str, Any], file: Path) -> Names:
    names = settings.get("names")
    if isinstance(names, list):
        return dict(enumerate(names))
    if isinstance(names, dict) and all(re.fullmatch(r"[0-9]{1,9}", str(key)) for key in names):
        return {int(index): name for index, name in names.items()}
    if names is None and "nc" in settings:
        return None
    raise DataError(
        f"{file}: `names` must list the classes, or map each index to one, as in `0: plane`."
    )


def _as_list(value: Any) -> list[Any]:
    return [
        item
        for item in (value if isinstance(value, list) else [value])
        if item and item not in _NULL
    ]


def _located(text: str, settings: dict[str, Any], file: Path) -> Path:
    """`path` is often another machine's, and Roboflow puts a stray ../ before each split."""
    root, split = listed_path(str(settings.get("path") or ".")), listed_path(text)
    bases = file.parent / root, file.parent, file.parent / root.name
    tails = [Path(*split.parts[start:]) for start in range(1, len(split.parts) - 1)]
    tries = [base / split for base in bases]
    if split.parts[:1] == ("..",):
        tries.insert(0, file.parent.joinpath(*split.parts[1:]))
    elif split.is_absolute() or ":" in text:
        tries += [file.parent / tail for tail in tails]
    found = next((path for path in tries if path.exists()), file.parent / split)
    # Spelt as the data set's other files are. Links stay, since labels lie beside the link.
    return Path(os.path.normpath(file.parent / os.path.relpath(found, file.parent)))


def _listed_image(source: Path, line: str) -> Path:
    """CVAT's lists start each path with a folder that is not in its export."""
    parts = listed_path(line).parts
    tries = (source.parent.joinpath(*parts[start:]) for start in range(len(parts)))
    return next((path for path in tries if path.is_file()), source.parent.joinpath(*parts))


def _swapped(folder: Path, old: str, new: str) -> Path:
    """The folder with its last part called `old` renamed."""
    parts = list(folder.parts)
    if places := [index for index, part in enumerate(parts) if part.lower() == old]:
        twin = Path(*parts[: places[-1]], new)
        parts[places[-1]] = new if twin.exists() else new.capitalize()
    return Path(*parts)


def _read(file: Path | None, image: Path | None, names: Names, labels: Labels) -> None:
    if file is None:
        return
    scan = scan_records(read_bytes(file), str(file), partial(_parse, names))
    for error in scan.errors:
        labels.refuse(error)
    if not scan.records:
        return
    if image is None:
        raise DataError(
            f"{file}: there is no image named {file.stem}, and YOLO's coordinates are shares of "
            "its size. Put it in the matching images folder, or remove the label file."
        )
    from jdet_ses.data.pixels.raster_files import raster_info

    info = raster_info(image)
    for line, (name, shares) in zip(scan.lines, scan.records, strict=True):
        with labels.at(f"{file}:{line}"):
            if len(shares) == 4:
                x, y, width, height = shares
                points = turned_box(x, y, width, height, 0)
            else:
                points = np.reshape(shares, (-1, 2))
            labels.add(points * (info.width, info.height), name)


def _parse(names: Names, fields: list[str]) -> tuple[str, list[float]]:
    if len(fields) < 5 or len(fields) % 2 == 0:
        raise ValueError(
            f"expected a class index and 8 coordinates, found {len(fields)} fields. Write each "
            "object as `class x1 y1 x2 y2 x3 y3 x4 y4`, without a score or an angle."
        )
    index, *shares = finite_numbers(fields)
    if index < 0 or not index.is_integer() or (names is not None and index not in names):
        known = "" if names is None else f" among the {len(names)} names, which count from 0"
        raise ValueError(f"{fields[0]!r} is not a class index{known}. Correct it or the names.")
    if not -1 <= min(shares) <= max(shares) <= 2:
        raise ValueError(
            f"{max(shares, key=abs):g} looks like pixels. Divide x by the image's width and y by "
            "its height."
        )
    return f"class-{index:.0f}" if names is None else names[int(index)], shares
