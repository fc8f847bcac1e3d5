"""Pascal VOC's lists of each split's images, which DIOR-R and HRSC2016 have too."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from jdet_ses.data.formats.documents import read_bytes
from jdet_ses.data.formats.entries import Entry, Labels, Problem
from jdet_ses.data.formats.listing import Listing, listed_path
from jdet_ses.data.formats.text_records import folded, text_lines

_LISTS = ("train", "val", "test", "trainval")


def listed_entries(
    listing: Listing, files: list[Path], read: Callable[[Path, Labels], None]
) -> list[Entry]:
    """An entry for each list that names a label file. Without lists, folders give the splits."""
    lists = {
        file.stem.lower(): file
        for file in listing.files(".txt")
        if file.stem.lower() in _LISTS
        and file.parent.name not in ("Segmentation", "Layout", "Action")
    }
    if "train" in lists and "val" in lists:
        lists.pop("trainval", None)
    if not files or not lists:
        return [Entry(f.stem, f, partial(read, f), listing.split_of(f)) for f in files]

    # HRSC2016 has each file twice: in FullDataSet, and in Train or Test.
    by_name = {folded(file.stem): file for file in reversed(files)}
    entries, listed = [], set()
    for split, source in lists.items():
        for number, line in enumerate(text_lines(read_bytes(source), str(source)), 1):
            path = listed_path(line.strip(' \t",;'))
            file = by_name.get(folded(path.name)) or by_name.get(folded(path.stem))
            if file and (split, file) not in listed:
                listed.add((split, file))
                entries.append(Entry(file.stem, file, partial(read, file), split))
            elif not file and path.name:
                message = f"{source}:{number}: {path.name!r:.60} has no label file, so is left out."
                listing.problems.append(Problem("listed without labels", message))
    unlisted = sorted(set(by_name.values()) - {file for _, file in listed})
    return entries + [Entry(file.stem, file, partial(read, file)) for file in unlisted]
