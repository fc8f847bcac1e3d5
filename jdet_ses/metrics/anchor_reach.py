"""Which objects a detector's anchors fit, worked out from its config without building it."""

from typing import NamedTuple

import numpy as np

from jdet_ses.config.anchors import AdaptiveConfig
from jdet_ses.config.data import DotaConfig
from jdet_ses.config.model import GlidingConfig, RetinaNetConfig, S2ANetConfig
from jdet_ses.geometry.boxes import boxes_to_polygons, enclosing_boxes
from jdet_ses.metrics.overlap import paired_iou

_DENSE_STRIDES = (8, 16, 32, 64, 128)


class Anchors(NamedTuple):
    """shapes: w and h in strides, and θ. upright: whether `iou` is that of upright bounds."""

    strides: tuple[int, ...]
    shapes: tuple[tuple[float, float, float], ...]
    iou: float
    upright: bool


def anchors_of(model: S2ANetConfig | RetinaNetConfig | GlidingConfig) -> Anchors:
    if isinstance(model, RetinaNetConfig):
        rule = model.assigner
        if isinstance(rule, AdaptiveConfig):
            return Anchors(_DENSE_STRIDES, model.anchors.shapes, rule.min_upright_iou, True)
        return Anchors(_DENSE_STRIDES, model.anchors.shapes, rule.positive, False)
    side = model.anchor_scale
    if isinstance(model, S2ANetConfig):
        return Anchors(_DENSE_STRIDES, ((side, side, 0.0),), 0.5, False)
    shapes = tuple((side * ratio**-0.5, side * ratio**0.5, 0.0) for ratio in (0.5, 1, 2))
    return Anchors((4, 8, 16, 32, 64), shapes, 0.7, True)


def unmatched(boxes: np.ndarray, anchors: Anchors, data: DotaConfig) -> np.ndarray:
    """Which (N, 5) boxes reach the IoU with no anchor of their nearest cells, at any scale.

    The cells lie as they do in a scene's first tile.
    """
    missed = np.ones(len(boxes), bool)
    for scale in data.scales:
        objects = _as_compared(boxes * (scale, scale, scale, scale, 1), anchors)
        polygons, areas = boxes_to_polygons(objects), objects[:, 2] * objects[:, 3]
        for stride in anchors.strides:
            cells = objects[:, :2] // stride * stride + (stride - 1) / 2
            for width, height, angle in anchors.shapes:
                shape = _as_compared(
                    np.array([[0, 0, width * stride, height * stride, angle]]), anchors
                )
                # No IoU exceeds the ratio of the areas.
                area = shape[0, 2] * shape[0, 3]
                alike = np.minimum(areas, area) >= anchors.iou * np.maximum(areas, area)
                near = np.flatnonzero(missed & alike)
                placed = boxes_to_polygons(shape) + np.tile(cells[near], 4)
                missed[near] = paired_iou(polygons[near], placed) < anchors.iou
    return missed


def too_large(boxes: np.ndarray, data: DotaConfig) -> np.ndarray:
    """Which boxes are wider or taller than a tile, even at the smallest scale."""
    bounds = enclosing_boxes(boxes_to_polygons(boxes))
    return bounds[:, 2:4].max(axis=1) * min(data.scales) > data.tile_size


def _as_compared(boxes: np.ndarray, anchors: Anchors) -> np.ndarray:
    return enclosing_boxes(boxes_to_polygons(boxes)) if anchors.upright else boxes
