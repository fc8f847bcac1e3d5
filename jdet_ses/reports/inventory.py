"""A data set's counts as text for the terminal."""

from jdet_ses.data.inspection import Inspection
from jdet_ses.reports.tables import format_table

_NAMES_SHOWN = 5


def format_inspection(inspection: Inspection) -> str:
    """Counts with a column for each split, then the files that lack their partner."""
    splits = inspection.splits.values()
    totals = {"images": [split.images for split in splits]}
    if inspection.layout == "dota":
        totals["images without objects"] = [split.images_without_objects for split in splits]
        totals["difficult objects"] = [split.difficult for split in splits]
        totals["objects"] = [split.objects for split in splits]
    classes = {
        f"  {name}": [split.classes.get(name, 0) for split in splits] for name in inspection.classes
    }
    rows = [[name, *(f"{n:,}" for n in counts)] for name, counts in (totals | classes).items()]
    lines = [format_table([["", *inspection.splits], *rows])]
    for name, split in inspection.splits.items():
        if split.images_without_labels:
            lines.append(f"{name}: images without labels {_some(split.images_without_labels)}")
        if split.labels_without_images:
            lines.append(f"{name}: labels without images {_some(split.labels_without_images)}")
    return "\n".join(lines)


def _some(names: list[str]) -> str:
    rest = ", … (--json lists all)" if len(names) > _NAMES_SHOWN else ""
    return f"({len(names):,}): {', '.join(names[:_NAMES_SHOWN])}{rest}"
