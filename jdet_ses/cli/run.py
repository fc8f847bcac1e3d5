"""`jdet-ses run`."""

import json
from pathlib import Path

import click

from jdet_ses.cli import options
from jdet_ses.cli.devices import devices_option, echo_once, hand_over


@click.command()
@click.argument("recipe", required=False)
@click.option("--imagenet", type=options.PATH, metavar="DIR", help="Holds train/ and val/ classes.")
@click.option("--dota", type=options.PATH, metavar="DIR", help="Holds train/ and val/ scenes.")
@click.option("--out", type=options.PATH, default="runs/default", show_default=True, metavar="DIR")
@devices_option
@options.overrides
@options.as_json
def run(
    recipe: str | None,
    imagenet: Path | None,
    dota: Path | None,
    out: Path,
    devices: int | None,
    overrides: tuple[str, ...],
    as_json: bool,
) -> None:
    """Pretrain, finetune, evaluate and report.

    RECIPE is a YAML file, or one of `generated` (the default without data), `short` (the default
    with data) and `paper`. Its keys start with `pretrain.` or `finetune.`. Run again, the command
    skips what has finished.
    """
    from jdet_ses.config.loading import load_recipe
    from jdet_ses.runner.inputs import data_roots, default_recipe
    from jdet_ses.runner.stages import run_recipe

    recipe = recipe or default_recipe(imagenet, dota)
    chosen = load_recipe(recipe, overrides)
    roots = data_roots(chosen, imagenet, dota, out)
    hand_over(devices, [chosen.pretrain, chosen.finetune])
    echo_once(f"Recipe: {recipe}", err=True)
    if report := run_recipe(chosen, *roots, out):
        click.echo(
            json.dumps(report) if as_json else f"{report['text']}\n\nReport: {report['report']}"
        )
