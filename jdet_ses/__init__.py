"""Oriented object detection in aerial images with SES-Net, on Jittor."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

__all__ = ["load"]


def load(checkpoint: str | PathLike[str], overrides: Sequence[str] = ()) -> Any:
    """The trained detector or classifier in a checkpoint. Its `predict` takes a path or an array.

    `overrides` are config changes, as `--set` takes them: `["data.scales=[0.5, 1]"]`.
    """
    from jdet_ses.engine import predict  # imports Jittor

    return predict.load(Path(checkpoint), overrides)
