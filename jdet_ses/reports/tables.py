"""Scores as text for the terminal."""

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
    return notes


def percent(fraction: float | None) -> str:
    return "n/a" if fraction is None else f"{fraction:.2%}"


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Columns lined up: the first to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )
