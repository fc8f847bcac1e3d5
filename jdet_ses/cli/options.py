"""Options that several commands share."""

from pathlib import Path

import click

PATH = click.Path(path_type=Path)

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object on stdout.")
overrides = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Override a config value, such as train.steps=500. Repeatable.",
)
data = click.option(
    "--data",
    type=PATH,
    required=True,
    metavar="PATH",
    help="The data set's folder, or its label file.",
)
