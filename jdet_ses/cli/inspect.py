"""`jdet-ses inspect`."""

import json
from pathlib import Path

import click

from jdet_ses.cli import options


@click.command()
@click.argument("path", type=options.PATH)
@options.as_json
def inspect(path: Path, as_json: bool) -> None:
    """Check a data set or one label file, and count what it holds.

    PATH is a DOTA label file, a folder of them, a DOTA split or root, or an ImageNet-style root.
    """
    from jdet_ses.data.inspection import inspect_path
    from jdet_ses.reports.inventory import format_inspection

    inspection = inspect_path(path)
    click.echo(json.dumps(inspection.as_json()) if as_json else format_inspection(inspection))
