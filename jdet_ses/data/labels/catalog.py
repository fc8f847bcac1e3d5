"""A data set at any path: its format, and each image with its labels and its split."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from jdet_ses.data.formats.documents import read_json, read_xml
from jdet_ses.data.formats.entries import BAD_LABEL, Entry, Problem
from jdet_ses.data.formats.listing import Listing, bare_split_word, listed_path
from jdet_ses.data.formats.table import FORMATS
from jdet_ses.data.labels.image_index import ImageIndex
from jdet_ses.data.labels.label_checks import report
from jdet_ses.errors import DataError

EXPECTED = (
    "Give a data set's folder, a YOLO YAML file, or a label file of DOTA, COCO, CVAT, roLabelImg, "
    "HRSC2016, DIOR-R, LabelMe or X-AnyLabeling, or a vector layer beside its raster."
)


@dataclass(frozen=True)
class Catalog:
    """Labels are not read until an entry is asked for them."""

    listing: Listing
    format: str
    entries: list[Entry]


def find_labels(path: Path) -> Catalog:
    """The entries that have labels, without looking for their images. There may be none."""
    if not path.exists():
        raise DataError(f"{path}: no such file or folder. {EXPECTED}")
    listing = Listing(path)
    for name, find in FORMATS:
        if entries := find(listing):
            return Catalog(listing, name, _named_apart(_with_own_split(entries, path), listing))
    report(listing.problems, path)
    if not listing.is_folder:
        raise DataError(f"{path}: {_why_not(path)} {EXPECTED}")
    return Catalog(listing, "dota", [])


def with_images(catalog: Catalog) -> Catalog:
    """The entries with their images, and one more for each image that has no labels."""
    listing = catalog.listing
    entries = catalog.entries
    if not all(entry.image for entry in entries):
        index = ImageIndex(listing)
        entries = [e if e.image else replace(e, image=index.image_of(e)) for e in entries]
    unlabelled = _unlabelled(entries, listing)
    if catalog.format == "hrsc":  # It has each image twice.
        names = {entry.name for entry in entries}
        unlabelled = [entry for entry in unlabelled if entry.name not in names]
    if not (entries := entries + unlabelled):
        raise no_labels(listing.path)
    return replace(catalog, entries=entries)


def no_labels(path: Path) -> DataError:
    return DataError(f"{path}: holds no labels. {EXPECTED}")


def _why_not(path: Path) -> str:
    """A file too damaged to recognise is refused for its damage."""
    if read := {".json": read_json, ".xml": read_xml}.get(path.suffix.lower()):
        read(path)
    return "holds no labels in a known format, and no vector layer beside it labels it."


def _with_own_split(entries: list[Entry], path: Path) -> list[Entry]:
    """A folder called val is that split and no other. One called train may yet be divided."""
    name = path.resolve().name
    if bare_split_word(name) in ("val", "test") and not any(entry.split for entry in entries):
        return [replace(entry, split=name) for entry in entries]
    return entries


def _named_apart(entries: list[Entry], listing: Listing) -> list[Entry]:
    """Namesakes in a split take their folders' names too, as in `north-001` and `south-001`."""
    namesakes = defaultdict(list)
    for entry in entries:
        namesakes[entry.split, entry.name].append(entry)
    named = []
    for group in namesakes.values():
        if len(group) > 1:
            paths = [_folders(entry) for entry in group]
            levels = zip(*paths, strict=False)
            common = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
            group = [
                replace(entry, name="-".join([*folders[common:], entry.name]), stem=entry.name)
                for entry, folders in zip(group, paths, strict=True)
            ]
        named += group
    first: dict[tuple[str | None, str], Entry] = {}
    for entry in named:
        if (other := first.setdefault((entry.split, entry.name), entry)) is not entry:
            listing.problems.append(_twice(entry, other))
    return list(first.values())


def _folders(entry: Entry) -> list[str]:
    if entry.listed_as:
        return [part for part in listed_path(entry.listed_as).parts[:-1] if part not in ("/", "..")]
    # Two versions of DOTA's labels in one split are of the same images.
    path = entry.image.parent if entry.image else entry.home or (entry.file or Path()).parent
    return list(path.absolute().parts)


def _twice(entry: Entry, other: Entry) -> Problem:
    return Problem(
        BAD_LABEL,
        f"{entry.file}: labels the image {entry.name!r}, and so does {other.file}. Remove one, or "
        "give the file or folder to use.",
    )


def _unlabelled(entries: list[Entry], listing: Listing) -> list[Entry]:
    """Images beside labelled ones or in a folder called images, but not masks and previews."""
    if not listing.is_folder:
        return []
    used = {entry.image for entry in entries}
    splits = defaultdict(set)
    for entry in entries:
        if entry.image:
            splits[entry.image.parent].add(entry.split)
    homes = {entry.home: entry.split for entry in entries}

    def split_of(image: Path) -> str | None:
        folder = image.parent
        if folder.parent in homes:
            return homes[folder.parent]
        if len(splits.get(folder, ())) == 1:
            return next(iter(splits[folder]))
        parts = folder.relative_to(listing.folder).parts
        return parts[0] if parts[1:] == ("images",) else listing.split_of(image)

    extra = [
        Entry(image.stem, None, None, split_of(image), image)
        for image in listing.images
        if image not in used
        and image.is_relative_to(listing.folder)
        and (
            image.parent in splits
            or image.parent.name.lower() == "images"
            or (entries and not splits)
        )
    ]
    return extra if entries else _with_own_split(extra, listing.path)
