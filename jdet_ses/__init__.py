"""Oriented object detection in aerial images with SES-Net, on Jittor."""

from collections.abc import Sequence
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

__all__ = ["load"]


def __getattr__(name: str) -> Any:
    """`jdet_ses.ops` and `jdet_ses.layers` import Jittor, so they load on first use."""
    if name not in ("ops", "layers"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")


def load(checkpoint: str | PathLike[str], overrides: Sequence[str] = ()) -> Any:
    """The trained detector or classifier in a checkpoint. Its `predict` takes a path or an array.

    `overrides` are config changes, as `--set` takes them: `["data.scales=[0.5, 1]"]`.
    """
    from jdet_ses.engine import predict  # imports Jittor

    return predict.load(Path(checkpoint), overrides)
