"""What `evaluate` and `score` share: the report's option, and how a score is printed."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from jdet_ses.cli.devices import echo_once

if TYPE_CHECKING:
    from jdet_ses.metrics.classification import ClassificationScore
    from jdet_ses.metrics.detection import DetectionScore

out = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Also write evaluation.html here, with curves, a confusion matrix and the worst mistakes.",
)


def echo(score: "ClassificationScore | DetectionScore", page: Path | None, as_json: bool) -> None:
    from jdet_ses.reports.tables import format_score

    if as_json:
        echo_once(json.dumps(score.as_json() | ({"report": str(page)} if page else {})))
    else:
        echo_once(format_score(score) + (f"\nReport: {page}" if page else ""))
