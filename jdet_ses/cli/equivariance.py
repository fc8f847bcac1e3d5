"""`jdet-ses equivariance`."""

import json
from pathlib import Path

import click

from jdet_ses.cli import options


@click.command()
@click.argument("checkpoint", type=options.PATH)
@options.data
@click.option(
    "--out",
    type=options.PATH,
    default="runs/equivariance",
    show_default=True,
    metavar="DIR",
    help="The pictures' folder.",
)
@click.option(
    "--images",
    type=click.IntRange(min=1),
    default=5000,
    show_default=True,
    metavar="N",
    help="The most validation images to use.",
)
@click.option(
    "--seed",
    type=click.IntRange(min=0),
    default=0,
    show_default=True,
    metavar="S",
    help="Decides the images, transformations and centres.",
)
@options.overrides
@options.as_json
def equivariance(
    checkpoint: Path,
    data: Path,
    out: Path,
    images: int,
    seed: int,
    overrides: tuple[str, ...],
    as_json: bool,
) -> None:
    """Measure sampling equivariance, and draw the masks.

    Prints the AEMD of a backbone's SES, SA or deformable layers under rotation, reflection, skew
    and scale. Lower is better.
    """
    from jdet_ses.reports.masks import picture_paths, write_mask_pictures
    from jdet_ses.reports.tables import format_table

    pictures = {name: str(path) for name, path in picture_paths(out).items()}

    from jdet_ses.engine.equivariance import example_comparisons, measure, plan_trials
    from jdet_ses.engine.predict import load

    trained = load(checkpoint, overrides)
    plan = plan_trials(trained, data, images, seed)
    # The pictures come first, so that a folder that cannot be written wastes no long measurement.
    write_mask_pictures(out, example_comparisons(trained, plan), str(checkpoint))
    score = measure(trained, plan)
    rows = [(name, f"{aemd:.4f}") for name, aemd in score.aemd.items()]
    table = format_table([("transformation", "AEMD"), *rows])
    text = f"{table}\nProtocol: {score.images:,} images; {score.protocol}\nPictures: {out}"
    click.echo(json.dumps(score.as_json() | {"pictures": pictures}) if as_json else text)
