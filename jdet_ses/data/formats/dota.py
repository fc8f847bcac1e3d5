"""DOTA v1.0, v1.5 and v2.0: a text file for each image."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path

from jdet_ses.data.formats.documents import glimpse, read_bytes
from jdet_ses.data.formats.dota_labels import parse_object
from jdet_ses.data.formats.entries import Entry, Labels
from jdet_ses.data.formats.listing import LABEL_FOLDER, Listing
from jdet_ses.data.formats.text_records import scan_records

# labelTxt-v1.5 and the like are in DOTA's downloads, and annfiles is MMRotate's name.
_LAYOUT_FOLDER = re.compile(r"labeltxt.*|annfiles", re.I)
_UPRIGHT = re.compile(r"hbb|task2|reclabel", re.I)  # The downloads hold such boxes too.
_OBJECT = re.compile(rb"""(?m)^(["']?-?[\d.]+["']?[ \t,;|]+){8}["']?[^\d\s.-]""")
# Images are numbered, so license_plate_01.txt is a label file.
NOT_LABELS = re.compile(r"(?i:readme.*|(licen[cs]e|classes|notes)\D*)|Task\d_.*")


def find_in_layout(listing: Listing) -> list[Entry]:
    """[SPLIT/]labelTxt, under any of its names. Plain labelTxt is preferred to other versions."""
    found: dict[Path, list[Path]] = defaultdict(list)
    for file in listing.files(".txt"):
        parts = file.relative_to(listing.folder).parts
        for depth, name in enumerate(parts[:-1][:2]):
            if _LAYOUT_FOLDER.fullmatch(name):
                if not any(map(_UPRIGHT.search, parts[depth:-1])):
                    found[listing.folder.joinpath(*parts[:depth])].append(file)
                break
    entries = []
    for home, files in found.items():
        plain = [file for file in files if file.parent == home / "labelTxt"]
        for file in plain or files:
            split = listing.split_of(file) if home == listing.folder else home.name
            entries.append(Entry(file.stem, file, partial(_read, file), split, home=home))
    return entries


def find_elsewhere(listing: Listing) -> list[Entry]:
    """Text files beside their images, in a folder named for labels, or on their own."""
    files = listing.files(".txt")
    if not listing.is_folder:
        return [Entry(file.stem, file, partial(_read, file)) for file in files]
    folders: dict[Path, list[Path]] = defaultdict(list)
    for file in files:
        if not NOT_LABELS.fullmatch(file.stem):
            folders[file.parent].append(file)

    def holds_labels(folder: Path) -> bool:
        if folder == listing.folder:
            vectors = listing.files(".geojson", ".json", ".gpkg", ".shp")
            if not vectors and len(folders) == 1:
                return True
        elif not any(map(LABEL_FOLDER.fullmatch, folder.relative_to(listing.folder).parts)):
            stems = {file.stem for file in folders[folder]}
            if not any(image.parent == folder and image.stem in stems for image in listing.images):
                return False
        return any(_OBJECT.search(glimpse(file)) for file in folders[folder])

    return [
        Entry(file.stem, file, partial(_read, file), listing.split_of(file))
        for folder in filter(holds_labels, folders)
        for file in folders[folder]
    ]


def _read(file: Path, labels: Labels) -> None:
    """Corners stay as they are written, even those without area, which the devkit scores too."""
    scan = scan_records(read_bytes(file), str(file), parse_object)
    if scan.records:
        labels.corners, labels.names, labels.flags = map(list, zip(*scan.records, strict=True))
    labels.places = [f"{file}:{line}" for line in scan.lines]
    for error in scan.errors:
        labels.refuse(error)
