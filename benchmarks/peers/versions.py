"""Which peers are installed."""

from importlib import import_module
from importlib.metadata import distributions

from harness.task import Arrays

_PREFIXES = "torch", "opencv", "onedl-mmcv", "onedl-mmrotate", "dotadevkit"


def installed() -> Arrays:
    versions = {(found.name or "").replace("_", "-"): found.version for found in distributions()}
    return {name: versions[name] for name in sorted(versions) if name.startswith(_PREFIXES)}


def require(module: str) -> Arrays:
    """Gives nothing, but reports a missing module as any other job would."""
    import_module(module)
    return {}
