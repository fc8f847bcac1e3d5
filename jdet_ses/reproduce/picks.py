"""Runs A²S-Det's anchor selection rules on one object, for its figure 7."""

import math
from collections.abc import Mapping

import numpy as np

from jdet_ses.config.model import RetinaNetConfig
from jdet_ses.engine.build import build_assigner
from jdet_ses.geometry.boxes import boxes_to_polygons, enclosing_boxes, polygons_to_boxes
from jdet_ses.models.anchors import pyramid_anchors
from jdet_ses.models.retinanet import STRIDES
from jdet_ses.ops import rotated_iou
from jdet_ses.reports.paper_figures import Picks
from jdet_ses.reproduce.views import SIDE, View
from jdet_ses.runtime.arrays import to_var


def pick_anchors(
    view: View, models: Mapping[str, RetinaNetConfig], scale: float, min_upright_iou: float
) -> Picks:
    """What each model's assigner gives the view's one object, in the scene resized by `scale`.

    The candidates are those of the last model's anchors that reach `min_upright_iou`.
    """
    assert view.objects is not None
    polygons, side = view.objects.polygons, math.ceil(SIDE * scale / 32) * 32
    box = polygons_to_boxes(polygons * scale).astype(np.float32)
    positives = {}
    for rule, model in models.items():
        grid = pyramid_anchors(side, side, STRIDES, model.anchors.shapes)
        anchors = grid.numpy()[0]
        chosen = anchors[build_assigner(model.assigner)(grid, to_var(box[None])).numpy()[0] >= 0]
        positives[rule] = boxes_to_polygons(chosen) / scale, rotated_iou(chosen, box)[:, 0]
    upright = (enclosing_boxes(boxes_to_polygons(boxes)) for boxes in (anchors, box))
    near = anchors[rotated_iou(*upright)[:, 0] >= min_upright_iou]
    ious = rotated_iou(near, box)[:, 0]
    return Picks(view.caption, view.image, polygons[0], ious[ious > 0], positives)
