"""`jdet-ses score`."""

import json
from pathlib import Path

import click

from jdet_ses.cli import options


@click.command()
@click.argument("detections", type=options.PATH)
@click.option(
    "--labels",
    type=options.PATH,
    required=True,
    metavar="DIR",
    help="The folder of DOTA label files, or the split that holds it as labelTxt.",
)
@options.as_json
def score(detections: Path, labels: Path, as_json: bool) -> None:
    """Score Task1 files by the DOTA devkit's rules.

    DETECTIONS is a folder or zip of Task1_<class>.txt files on whole scenes. Beside the devkit's
    11-point AP50 come AP75, AP50:95 and the all-point (area) AP50.
    """
    from jdet_ses.data.detection_files import read_detections
    from jdet_ses.data.dota_labels import label_files, read_labels
    from jdet_ses.metrics.detection import score_detections
    from jdet_ses.reports.tables import format_score

    folder = labels / "labelTxt" if (labels / "labelTxt").is_dir() else labels
    truth = {image: read_labels(path) for image, path in label_files(folder).items()}
    result = score_detections(read_detections(detections), truth)
    click.echo(json.dumps(result.as_json()) if as_json else format_score(result))
