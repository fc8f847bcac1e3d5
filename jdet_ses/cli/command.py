"""Every command logs to stderr, and reports a user's mistake in one message."""

import logging
from typing import Any

import click

from jdet_ses.errors import UserError

SETTINGS = {"help_option_names": ["-h", "--help"]}


class Mistake(click.ClickException):
    exit_code = 2


class Command(click.Command):
    def invoke(self, ctx: click.Context) -> Any:
        log = logging.getLogger("jdet_ses")
        log.handlers = [logging.StreamHandler()]
        log.setLevel(logging.INFO)
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise Mistake(str(error)) from error
        except OSError as error:
            if error.filename is None:
                raise
            raise Mistake(f"{error.filename}: {error.strerror}.") from error
