"""Runs the command line in this process."""

import json

from click.testing import CliRunner

from jdet_ses.cli import main


def as_json(*arguments):
    result = CliRunner().invoke(main, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def mistake(*arguments):
    """The message of a command that must end with status 2."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr
