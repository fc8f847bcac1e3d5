import numpy as np

from jdet_ses import ops
from jdet_ses.config.anchors import AnchorsConfig
from jdet_ses.data.formats.dota_labels import read_labels
from jdet_ses.doctor.checks.assignment import algorithm_1
from jdet_ses.geometry.boxes import polygons_to_boxes
from jdet_ses.models.anchors import pyramid_anchors
from jdet_ses.models.retinanet import STRIDES
from jdet_ses.ops.anchors import (
    assign_adaptive,
)
from jdet_ses.runtime import jt

SHAPES = AnchorsConfig().shapes


def test_anchors_run_by_level_then_cell_then_shape():
    anchors = pyramid_anchors(16, 24, (8, 16), ((4, 4, 0), (2, 1, 0.5))).numpy()[0]
    assert len(anchors) == 2 * (2 * 3 + 1 * 2)
    np.testing.assert_array_equal(anchors[10], [19.5, 11.5, 32, 32, 0])
    np.testing.assert_array_equal(anchors[-1], [23.5, 7.5, 32, 16, 0.5])


def test_a2s_dets_anchors():
    assert pyramid_anchors(800, 800, STRIDES, SHAPES).shape[1] == 960_696
    w, h, angle = np.transpose(SHAPES)
    assert set((w / h).round(6)) == {1, 3, 5}
    assert set(np.degrees(angle).round()) == set(range(-90, 90, 30))
    np.testing.assert_allclose(np.unique(np.sqrt(w * h).round(9)) / 4, 0.2 ** (np.r_[4:0:-1] / 4))


def test_adaptive_selection_on_a_dense_real_scene(real_data):
    boxes = polygons_to_boxes(read_labels(real_data / "formats/dota_labels/P2014.txt").polygons)
    near = np.abs(boxes[:, None, :2] - boxes[:, :2]).max(2) < 96
    centre = near.sum(1).argmax()
    boxes = (boxes[near[centre]] - np.r_[boxes[centre, :2] - 96, 0, 0, 0]).astype(np.float32)
    anchors = pyramid_anchors(192, 192, STRIDES, SHAPES)
    matches = assign_adaptive(anchors, jt.array(boxes[None]), 0.6, True, False).numpy()[0]
    iou = ops.rotated_iou(anchors.numpy()[0].astype(float), boxes)
    np.testing.assert_array_equal(matches, algorithm_1(anchors.numpy()[0], boxes, iou, True))
    assert len(set(matches)) > 20
