"""`jdet-ses evaluate`."""

import json
from pathlib import Path

import click

from jdet_ses.cli import options


@click.command()
@click.argument("checkpoint", type=options.PATH)
@options.data
@options.overrides
@options.as_json
def evaluate(checkpoint: Path, data: Path, overrides: tuple[str, ...], as_json: bool) -> None:
    """Score a checkpoint on the validation split.

    A classifier gets top-1 and top-5, and a detector whole-scene AP, as from `score`.
    """
    from jdet_ses.engine import evaluate as engine
    from jdet_ses.engine.predict import load
    from jdet_ses.reports.tables import format_score

    score = engine.evaluate(load(checkpoint, overrides), data)
    click.echo(json.dumps(score.as_json()) if as_json else format_score(score))
