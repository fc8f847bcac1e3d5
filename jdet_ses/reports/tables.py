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
        table = format_table(ap_rows(score))
        if None in score.ap.values():
            table += "\nn/a: no object that counts, so not in the mean."
    return f"{table}\nProtocol: {score.protocol}"


def ap_rows(score: DetectionScore) -> list[tuple[str, str, str]]:
    """The cells of the AP table: a heading, each class, and the mean."""
    return [
        ("class", "objects", "AP50"),
        *((name, f"{score.objects[name]:,}", percent(ap)) for name, ap in score.ap.items()),
        ("mAP", f"{sum(score.objects.values()):,}", percent(score.map)),
    ]


def percent(fraction: float | None) -> str:
    return "n/a" if fraction is None else f"{fraction:.2%}"


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Columns lined up: the first to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )
