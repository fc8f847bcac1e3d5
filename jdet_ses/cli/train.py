"""`jdet-ses train`."""

import json
from pathlib import Path

import click

from jdet_ses.cli import options
from jdet_ses.cli.devices import devices_option, echo_once, hand_over


@click.command()
@click.argument("config")
@options.data
@click.option("--out", type=options.PATH, required=True, metavar="DIR", help="The run's folder.")
@click.option("--init", metavar="WEIGHTS", help="A checkpoint, ResNet file or Hugging Face name.")
@devices_option
@options.overrides
@options.as_json
def train(
    config: str,
    data: Path,
    out: Path,
    init: str | None,
    devices: int | None,
    overrides: tuple[str, ...],
    as_json: bool,
) -> None:
    """Train one classifier or detector.

    CONFIG is a YAML file or a shipped config, such as dota/s2anet_ses. The same command again
    continues an unfinished run.
    """
    from jdet_ses.config.loading import load_config, with_init
    from jdet_ses.data.datasets import training_set
    from jdet_ses.engine.run_folder import RunFolder

    settings = load_config(config, overrides)
    if init is not None:
        settings = with_init(settings, init)
    dataset = training_set(data, settings.data)
    hand_over(devices, [settings])

    from jdet_ses.engine import train as engine  # imports Jittor, once the data is known to be good

    run = engine.train(settings, dataset, out)
    checkpoint = RunFolder(out).checkpoint
    result = {"checkpoint": str(checkpoint), "steps": run.steps, "seconds": run.seconds}
    echo_once(json.dumps(result) if as_json else f"Trained {run.steps:,} steps: {checkpoint}")
