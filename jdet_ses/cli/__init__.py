"""The `jdet-ses` command: arguments and printing only.

Commands import what they need when they run, so that `--help` starts at once.
"""

import logging
from importlib import import_module
from typing import Any

import click

from jdet_ses.errors import UserError

COMMANDS = (
    "run",
    "train",
    "evaluate",
    "predict",
    "score",
    "merge",
    "inspect",
    "info",
    "equivariance",
)


class _Mistake(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    """Each command is the function of its name in the module of its name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise _Mistake(str(error)) from error
        except OSError as error:
            if error.filename is None:
                raise
            raise _Mistake(f"{error.filename}: {error.strerror}.") from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="jdet-ses")
def main() -> None:
    """Oriented object detection in aerial images with SES-Net."""
    log = logging.getLogger("jdet_ses")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)
