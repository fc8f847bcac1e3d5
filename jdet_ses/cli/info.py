"""`jdet-ses info`."""

import json

import click

from jdet_ses.cli import options


@click.command()
@click.argument("config")
@options.overrides
@options.as_json
def info(config: str, overrides: tuple[str, ...], as_json: bool) -> None:
    """Count a config's parameters and multiply-adds.

    A detector is counted on one tile, with DOTA's 15 classes. The backbone is counted as the paper
    does: with its 1000-class classifier, at 224×224.
    """
    from jdet_ses.config.loading import load_config

    settings = load_config(config, overrides)

    from jdet_ses.engine.size import model_size

    size = model_size(settings)
    lines = (f"{name:<16}{count:>18,}" for name, count in size.items())
    click.echo(json.dumps(size) if as_json else "\n".join(lines))
