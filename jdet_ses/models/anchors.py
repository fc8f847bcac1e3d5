"""Anchors on a pyramid's cells, and the losses of dense predictions made against them."""

from functools import lru_cache

import numpy as np

from jdet_ses.ops.anchors import assign_max_iou, encode_targets
from jdet_ses.ops.losses import count_positives, focal_loss, smooth_l1_loss
from jdet_ses.runtime import jt
from jdet_ses.runtime.arrays import to_var

POSITIVE_IOU, NEGATIVE_IOU = 0.5, 0.4
FOCAL_ALPHA = 0.25
SMOOTH_L1_BETA = 1 / 9


@lru_cache(maxsize=64)
def square_anchors(height: int, width: int, stride: int, scale: float) -> jt.Var:
    """One upright square of side scale × stride on each cell, as (1, height × width, 5)."""
    anchors = np.zeros((height, width, 5), np.float32)
    anchors[..., 1], anchors[..., 0] = np.indices((height, width)) * stride + (stride - 1) / 2
    anchors[..., 2:4] = scale * stride
    return to_var(anchors.reshape(1, -1, 5))


def anchor_losses(
    anchors: jt.Var, logits: jt.Var, deltas: jt.Var, boxes: jt.Var, labels: jt.Var
) -> tuple[jt.Var, jt.Var]:
    """The class and box losses, each divided by the number of positive anchors."""
    matches = assign_max_iou(anchors, boxes, POSITIVE_IOU, NEGATIVE_IOU)
    classes, targets = encode_targets(anchors, matches, boxes, labels)
    positives = count_positives(classes)
    return (
        focal_loss(logits, classes, FOCAL_ALPHA) / positives,
        smooth_l1_loss(deltas, targets, classes, SMOOTH_L1_BETA) / positives,
    )
