"""The `jdet-ses` command: arguments and printing only.

Commands import what they need when they run, so that `--help` starts at once.
"""

from importlib import import_module

import click

from jdet_ses.cli.command import SETTINGS, Command

COMMANDS = (
    "run",
    "train",
    "evaluate",
    "predict",
    "score",
    "merge",
    "inspect",
    "convert",
    "info",
    "equivariance",
    "doctor",
)


class _Commands(Command, click.Group):
    """Each command is the function of its name in the module of its name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name)


@click.group(cls=_Commands, context_settings=SETTINGS)
@click.version_option(package_name="jdet-ses")
def main() -> None:
    """Oriented object detection in aerial images with SES-Net."""
