#!/usr/bin/env python3
"""Rebuild the tables and figures of the SES-Net and A²S-Det papers. See docs/reproducing.md."""

import json
from pathlib import Path

import click

from jdet_ses.cli import options
from jdet_ses.cli.command import SETTINGS, Command, Mistake
from jdet_ses.cli.devices import devices_option
from jdet_ses.errors import ConfigError
from jdet_ses.runtime.placement import placement


@click.command(cls=Command, context_settings=SETTINGS)
@click.argument("table")
@click.option("--imagenet", type=options.PATH, metavar="DIR", help="Holds train/ and val/ classes.")
@click.option("--dota", type=options.PATH, metavar="DIR", help="Holds train/ and val/ scenes.")
@click.option("--out", type=options.PATH, required=True, metavar="DIR", help="For runs and tables.")
@click.option(
    "--submit", is_flag=True, help="Train on train and val; write zips for DOTA's server."
)
@click.option(
    "--budget",
    type=click.Choice(["paper", "small"]),
    default="paper",
    show_default=True,
    help="`small` runs every row in minutes, and reproduces nothing.",
)
@click.option(
    "--no-pretraining",
    is_flag=True,
    help="Start SES, SA and DCNv2 detectors from public ResNet weights, which costs far less.",
)
@devices_option
@click.option("--plan", is_flag=True, help="List the runs and their estimated times, and stop.")
@options.overrides
@options.as_json
def reproduce(
    table: str,
    imagenet: Path | None,
    dota: Path | None,
    out: Path,
    submit: bool,
    budget: str,
    no_pretraining: bool,
    devices: int | None,
    plan: bool,
    overrides: tuple[str, ...],
    as_json: bool,
) -> None:
    """Train what a table needs, and print it with measured figures beside the published ones.

    TABLE is one of ses-1 to ses-7, a2s-1 to a2s-3, `all`, or a YAML file. Cells that need data
    which is not given stay empty. Run again, the command continues where it stopped. A --set key
    that starts with `pretrain.` changes only classifiers, and with `finetune.` only detectors.
    """
    from jdet_ses.reports.comparison_formats import as_text
    from jdet_ses.reproduce.data import Data
    from jdet_ses.reproduce.job import Job
    from jdet_ses.reproduce.plan import estimate, format_plan
    from jdet_ses.reproduce.settings import Settings, load_budget
    from jdet_ses.reproduce.tables import load_tables

    if placement().ranks > 1:
        raise ConfigError("This script starts its own ranks. Run it once, with --devices N.")
    settings = Settings(out, load_budget(budget), submit, not no_pretraining, overrides)
    job = Job(load_tables(table), Data(imagenet, dota, settings), settings)
    if plan:
        estimate(job.plan.values())
    else:
        job.prepare()
    click.echo(format_plan(job.plan), err=as_json or not plan)
    outputs = {} if plan else job.work(devices or 1)
    if as_json:
        runs = [entry.as_json() for entry in job.plan.values()]
        tables = {name: output.as_json() for name, output in outputs.items()}
        click.echo(json.dumps({"budget": budget, "runs": runs, "tables": tables}))
    elif outputs:
        texts = [as_text(output.comparison) for output in outputs.values()]
        click.echo("\n\n".join([*texts, f"Tables and figures: {settings.tables}"]))
    if failures := job.failures():
        raise Mistake("\n".join(["These runs failed, and their cells are empty:", *failures]))


if __name__ == "__main__":
    reproduce()
