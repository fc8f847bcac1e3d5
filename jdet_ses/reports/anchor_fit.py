"""How a config's anchors and tiles fit a data set's objects."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jdet_ses.config.data import DotaConfig
from jdet_ses.config.experiment import Config
from jdet_ses.config.model import ClassifierConfig
from jdet_ses.errors import ConfigError
from jdet_ses.metrics.anchor_reach import anchors_of, too_large, unmatched
from jdet_ses.reports.tables import format_table


def anchor_fit(boxes: Mapping[str, np.ndarray], config: Config) -> dict[str, Any]:
    """Counts by class, from each class's (N, 5) boxes."""
    model, data = config.model, config.data
    if isinstance(model, ClassifierConfig) or not isinstance(data, DotaConfig):
        raise ConfigError("A classifier has no anchors. Give --config a detector's config.")
    anchors = anchors_of(model)
    return {
        "iou": anchors.iou,
        "unmatched": {name: int(unmatched(b, anchors, data).sum()) for name, b in boxes.items()},
        "larger_than_a_tile": {name: int(too_large(b, data).sum()) for name, b in boxes.items()},
    }


def format_anchor_fit(fit: Mapping[str, Any], counts: Mapping[str, int]) -> str:
    rows = [
        [name, f"{count:,}", f"{count / counts[name]:.0%}", f"{fit['larger_than_a_tile'][name]:,}"]
        for name, count in fit["unmatched"].items()
    ]
    heading = ["class", f"no anchor at IoU {fit['iou']:g}", "share", "larger than a tile"]
    return (
        f"{format_table([heading, *rows])}\n"
        "An unmatched object learns only from its best anchor. For small ones, raise data.scales "
        "or shrink the anchors; for large ones, add a smaller scale."
    )
