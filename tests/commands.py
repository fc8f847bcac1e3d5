"""Runs the command line in this process."""

import json

from click.testing import CliRunner

from jdet_ses.cli import main


def invoke(*arguments, command=main):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)


def as_json(*arguments):
    result = invoke(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def mistake(*arguments):
    """The message of a command that must end with status 2."""
    result = invoke(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr
