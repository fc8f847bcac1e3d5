"""Scores as text for the terminal."""

import unicodedata
from collections.abc import Sequence

from jdet_ses.metrics.classification import ClassificationScore
from jdet_ses.metrics.detection import DetectionScore


def format_score(score: DetectionScore | ClassificationScore) -> str:
    """A table of the score, and under it the protocol."""
    if isinstance(score, ClassificationScore):
        table = (
            f"Top-1 {percent(score.top1)}, top-5 {percent(score.top5)} on {score.images:,} images"
        )
    else:
        table = "\n".join([format_table(ap_rows(score)), *ap_notes(score)])
    return f"{table}\nProtocol: {score.protocol}"


def ap_rows(score: DetectionScore) -> list[tuple[str, ...]]:
    """The cells of the AP table: a heading, each class, and the mean."""
    columns = {
        "AP50": (score.ap, score.map),
        "AP75": (score.ap75, score.map75),
        "AP50:95": (score.ap50_95, score.map50_95),
        "AP50-area": (score.ap50_area, score.map50_area),
    }
    by_class, means = zip(*columns.values(), strict=True)
    return [
        ("class", "objects", *columns),
        *(
            (name, f"{score.objects[name]:,}", *(percent(ap[name]) for ap in by_class))
            for name in score.ap
        ),
        ("mAP", f"{sum(score.objects.values()):,}", *map(percent, means)),
    ]


def ap_notes(score: DetectionScore) -> list[str]:
    """How to read the AP table, and where its columns depart from the protocol."""
    notes = [
        "AP75: at IoU > 0.75. AP50:95: the mean over IoU > 0.5, 0.55, ..., 0.95.",
        "AP50-area: the area under the precision envelope (VOC2010), not 11 points.",
    ]
    if None in score.ap.values():
        notes.append("n/a: no object that counts, so not in the mean.")
    if score.unknown_classes:
        names = ", ".join(map(printable, score.unknown_classes))
        notes.append(f"Labelled, but not a class of the detector or its files, so AP 0: {names}.")
    if score.diagnosis:
        notes.append(f"Why mAP is {'n/a' if score.map is None else 0}: {score.diagnosis.message}")
    return notes


def percent(fraction: float | None) -> str:
    return "n/a" if fraction is None else f"{fraction:.2%}"


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Columns lined up: the first to the left and the others to the right."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def padded(column: int, cell: str) -> str:
        gap = " " * (widths[column] - _width(cell))
        return gap + cell if column else cell + gap

    return "\n".join("  ".join(padded(*place) for place in enumerate(row)) for row in cells)


def printable(text: str) -> str:
    """With control characters spelt out, so that a name cannot steer a terminal or break an SVG."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


def _width(text: str) -> int:
    """In a terminal's cells: two for an East Asian letter, and none for a combining accent."""
    if text.isascii():
        return len(text)
    spacing = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in spacing)
