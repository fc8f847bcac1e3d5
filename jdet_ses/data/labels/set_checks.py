"""Trouble that shows only across a whole data set."""

import filecmp
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from jdet_ses.data.formats.entries import Entry, Problem
from jdet_ses.data.formats.listing import split_word
from jdet_ses.data.formats.table import FORMATS
from jdet_ses.data.labels.catalog import Catalog
from jdet_ses.data.labels.holdout import place_of
from jdet_ses.errors import DataError


def shared_scenes(entries: Sequence[Entry]) -> list[Problem]:
    """Scenes in both train and val: by name, by their tiles' names, or by the ground they show."""
    sides: dict[str, dict[str | None, Entry]] = defaultdict(dict)
    for entry in entries:
        if entry.read:
            sides[place_of(entry).scene].setdefault(split_word(entry.split or ""), entry)
    pairs = [
        (side["train"], side["val"]) for side in sides.values() if {"train", "val"} <= side.keys()
    ]
    return [
        Problem(
            "in both train and val",
            f"{a.image or a.file} and {b.image or b.file} are of one scene.",
        )
        for a, b in pairs
        if not _mere_namesakes(a, b)
    ]


def _mere_namesakes(a: Entry, b: Entry) -> bool:
    """Each split may number its images from 1."""
    if a.place or a.name != b.name or place_of(a).scene != a.name or not (a.image and b.image):
        return False
    return (
        a.image.exists() and b.image.exists() and not filecmp.cmp(a.image, b.image, shallow=False)
    )


def unsplit(entries: Sequence[Entry]) -> list[Problem]:
    """Labelled images that are in no split, where others are in a training one."""
    labelled = [entry for entry in entries if entry.read]
    if not any(split_word(entry.split or "") == "train" for entry in labelled):
        return []
    return [
        Problem("in no split", f"{e.image or e.file} is used only with data.train_splits=[all].")
        for e in labelled
        if not e.split
    ]


def other_formats(catalog: Catalog) -> list[Problem]:
    """Files in a second format are not read, which matters if they label other images."""
    labelled = {entry.stem or entry.name for entry in catalog.entries if entry.read}
    problems = []
    for name, find in FORMATS:
        if name == catalog.format or not catalog.listing.is_folder:
            continue
        with suppress(DataError):
            problems += [
                Problem(
                    "labels in another format",
                    f"{entry.file}: is {name}, not {catalog.format}, so it is not read.",
                )
                for entry in find(catalog.listing.afresh())
                if entry.name not in labelled and entry.labels().names
            ]
    return problems
