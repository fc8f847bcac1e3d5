"""Mistakes that a user can put right. Each message names the place, the cause and the remedy."""


class UserError(Exception):
    """The command line prints these without a traceback and exits with status 2."""


class ConfigError(UserError):
    """A config, recipe or override is wrong."""


class DataError(UserError):
    """A data set, image, label file or detection file is wrong."""


class CheckpointError(UserError):
    """A checkpoint, weights file or run folder cannot be used."""


class SetupError(UserError):
    """The machine lacks a compiler, header or library."""
